#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <vector>

#include "common/span.h"

// The loops of CSV that run for every cell. They take the usual rows and numbers, and say which they have left.
namespace tensorfeed::csv {

struct Dialect {
  uint8_t delimiter = ',';
  bool quote = true;
  size_t width = 1;  // The cells of a row.
};

// Writes `width + 1` bounds for each of `rows`, which lie in `text`: where each cell begins, and where one more would.
// Gives the rows that have a line break in a quoted cell. Gives nothing if a row has another width, a byte order mark,
// or a quoted cell that does not end with its quote.
std::optional<std::vector<uint32_t>> CutRows(Span text, const std::vector<Span>& rows, const Dialect& dialect,
                                             uint32_t* bounds);

// Rows that CutRows has cut.
struct Table {
  Span text;
  const uint32_t* bounds = nullptr;
  size_t rows = 0;
  Dialect dialect;
};

struct NumberColumn {
  size_t place = 0;
  uint8_t decimal_mark = '.';
  double fill = 0;  // For an empty cell.
  double* out = nullptr;
};

// Reads decimal numbers, correctly rounded. Gives the column and the row of each cell that it has left: those with
// other text, and integers that have a leading zero or are past 2^53. The result is the same whether or not it is
// `vectorised`.
std::vector<uint32_t> ReadNumbers(const Table& table, const std::vector<NumberColumn>& columns, bool vectorised = true);

// Copies the cells in one place end to end, without their quoting, and gives how many bytes those are. It notes each
// cell's length or, for one that repeats the cell of an earlier row r and is left out, -1 - r.
size_t PackTexts(const Table& table, size_t place, uint8_t* out, size_t capacity, int32_t* lengths);

}  // namespace tensorfeed::csv
