#pragma once

#include <cstddef>
#include <cstdint>

#include "common/dtype.h"
#include "common/span.h"

namespace tensorfeed {

// Casts the dictionary's entry for each index. Throws kDataLoss for one that it lacks.
void LookUp(Span dictionary, DType from, const uint32_t* indices, size_t count, DType to, uint8_t* out);

}  // namespace tensorfeed
