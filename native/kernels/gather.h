#pragma once

#include <cstddef>
#include <cstdint>

#include "common/span.h"

namespace tensorfeed {

// Copies the rows that `positions` names, in that order, into `out`. Throws for a position that is not a row.
void GatherRows(Span rows, size_t row_bytes, const double* positions, size_t count, uint8_t* out);

// Copies the ranges from each start to its end, one after another, into `out`. Throws for one that does not fit.
void GatherRanges(Span bytes, const double* starts, const double* ends, size_t count, uint8_t* out, size_t out_size);

}  // namespace tensorfeed
