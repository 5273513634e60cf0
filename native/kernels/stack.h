#pragma once

#include <cstddef>
#include <cstdint>
#include <vector>

#include "common/dtype.h"

namespace tensorfeed {

struct StackInput {
  DType dtype = DType::kFloat64;
  const uint8_t* values = nullptr;
};

// Casts `count` values of each input as Convert does, and lays them side by side: out[at][input].
void Stack(const std::vector<StackInput>& inputs, size_t count, DType to, uint8_t* out);

}  // namespace tensorfeed
