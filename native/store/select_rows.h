#pragma once

#include <cstdint>
#include <vector>

#include "element/value.h"

namespace tensorfeed {

struct RowRange {
  uint32_t start = 0;
  uint32_t length = 0;
};

// Some rows of a table, which is a list of fields. A field is an array, whose first axis runs over the rows; a list;
// a record of bytes with the float64 `starts` and `ends` of each row in them; or a record of values with the float64
// `lengths` of the rows that fill them. Any other field is kept as it is.
// Fixed-width values are copied, unless there is just one range. The buffers inside lists and arrays of bytes are
// shared, as is a long run of records.
Value SelectRows(const Value& table, const std::vector<RowRange>& ranges);

}  // namespace tensorfeed
