#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "common/span.h"
#include "element/value.h"

namespace tensorfeed::json {

// What the values at some keys become: arrays of a dtype or, if `primitive`, numbers (float64) or bigints (int64).
struct FieldType {
  std::vector<std::string> path;
  DType dtype = DType::kFloat64;
  bool primitive = false;
};

struct Column {
  std::vector<std::string> path;
  bool primitive = false;
  // Of rank 1.
  Array values;
  // For a column of lists: how many of the values each line has.
  std::optional<Array> lengths;
};

// The leaves of lines that are objects with the same keys in the same order, and leaves of the same kinds: numbers,
// strings, booleans, and lists of numbers that have a dtype. Gives nothing for any other lines, or where JavaScript's
// parser could give another value or an error.
std::optional<std::vector<Column>> ParseLines(const std::vector<Span>& lines, const std::vector<FieldType>& types);

}  // namespace tensorfeed::json
