#include "formats/csv.h"

#include <xxhash.h>

#include <algorithm>
#include <array>
#include <cstring>

#ifdef __SSE2__
#include <emmintrin.h>
#endif

#include "common/error.h"
#include "formats/decimal.h"

namespace tensorfeed::csv {
namespace {

constexpr uint8_t kQuote = '"';
constexpr size_t kWindowBytes = 64;

// A bit for each byte of a window that is `byte`.
uint64_t PlacesOf(const uint8_t* window, uint8_t byte) {
  uint64_t places = 0;
#ifdef __SSE2__
  for (size_t at = 0; at < kWindowBytes; at += 16) {
    const __m128i part = _mm_loadu_si128(reinterpret_cast<const __m128i*>(window + at));
    const int found = _mm_movemask_epi8(_mm_cmpeq_epi8(part, _mm_set1_epi8(static_cast<char>(byte))));
    places |= static_cast<uint64_t>(found) << at;
  }
#else
  for (size_t at = 0; at < kWindowBytes; ++at) places |= static_cast<uint64_t>(window[at] == byte) << at;
#endif
  return places;
}

// Cuts one row after another.
class Cutter {
 public:
  Cutter(Span text, const Dialect& dialect) : text_(text), dialect_(dialect) {}

  bool Cut(size_t start, size_t end, uint32_t* bounds) {
    has_break_ = false;
    size_t cells = 1;
    bounds[0] = static_cast<uint32_t>(start);
    for (size_t at = start; at < end;) {
      const uint8_t* window = WindowAt(at);
      const uint64_t inside = ~uint64_t{0} >> (kWindowBytes - std::min(kWindowBytes, end - at));
      const uint64_t quotes = dialect_.quote ? PlacesOf(window, kQuote) & inside : 0;
      const uint64_t before_quote = (quotes - 1) & ~quotes;
      for (uint64_t left = PlacesOf(window, dialect_.delimiter) & inside & before_quote; left != 0; left &= left - 1) {
        if (cells == dialect_.width) return false;
        bounds[cells++] = static_cast<uint32_t>(at + __builtin_ctzll(left) + 1);
      }
      if (quotes == 0) {
        at += kWindowBytes;
        continue;
      }
      // A quote opens a cell only at its start.
      at += __builtin_ctzll(quotes) + 1;
      if (at - 1 == bounds[cells - 1] && !PassQuoted(at, end)) return false;
    }
    bounds[cells] = static_cast<uint32_t>(end + 1);
    return cells == dialect_.width;
  }

  // Whether the last row had a line break in a quoted cell.
  bool has_break() const { return has_break_; }

 private:
  const uint8_t* WindowAt(size_t at) {
    if (text_.size - at >= kWindowBytes) return text_.data + at;
    std::memcpy(last_window_.data(), text_.data + at, text_.size - at);
    return last_window_.data();
  }

  // Moves past the closing quote, and gives whether the cell ends there.
  bool PassQuoted(size_t& at, size_t end) {
    while (at < end) {
      const uint8_t* window = WindowAt(at);
      const uint64_t quotes = PlacesOf(window, kQuote);
      has_break_ |= ((PlacesOf(window, '\n') | PlacesOf(window, '\r')) & (quotes - 1) & ~quotes) != 0;
      at += quotes == 0 ? kWindowBytes : __builtin_ctzll(quotes) + 1;
      if (quotes == 0) continue;
      if (at >= end) return at == end;
      if (text_.data[at] != kQuote) return text_.data[at] == dialect_.delimiter;
      ++at;
    }
    return false;
  }

  Span text_;
  Dialect dialect_;
  std::array<uint8_t, kWindowBytes> last_window_{};
  bool has_break_ = false;
};

// Without the quotes around it.
struct Cell {
  Span text;
  bool quoted = false;
};

inline Cell CellOf(const Table& table, size_t row, size_t place) {
  const uint32_t* bounds = table.bounds + (row * (table.dialect.width + 1)) + place;
  const size_t start = bounds[0];
  const size_t end = size_t{bounds[1]} - 1;
  if (start > end || end > table.text.size) throw Error(Code::kInternal, "A cell lies outside its buffer");
  const Span text{table.text.data + start, end - start};
  const bool quoted = text.size > 1 && text.data[0] == kQuote && table.dialect.quote;
  return {quoted ? Span{text.data + 1, text.size - 2} : text, quoted};
}

// So many rows stay in the nearest cache from their first column to their last.
constexpr size_t kTileRows = 32;

#ifdef __x86_64__
// Gives a bit for each of `count` rows that it has read. The arguments are copies, which can stay in registers.
[[gnu::target("avx2")]] uint32_t ReadShortNumbers(const Table table, const NumberColumn column, size_t first,
                                                  size_t count) {
  uint32_t done = ~uint32_t{0};
  for (size_t at = 0; at < count; ++at) {
    const Span cell = CellOf(table, first + at, column.place).text;
    const bool has_room = static_cast<size_t>(cell.data - table.text.data) >= decimal::kShortBytes;
    if (cell.size == 0 || !has_room || !decimal::ReadShort(cell, column.decimal_mark, column.out[first + at])) {
      done &= ~(1U << at);
    }
  }
  return done;
}
#endif

// Recalls short cells, as those of a category recur.
class RecentCells {
 public:
  // The row of an equal cell, or else `row`.
  size_t FirstRowOf(Cell cell, size_t row) {
    const Span text = cell.text;
    if (text.size > kMaxBytes) return row;
    Entry& entry = entries_[XXH3_64bits(text.data, text.size) % entries_.size()];
    const Span known = entry.cell.text;
    const bool is_known = known.data != nullptr && known.size == text.size && entry.cell.quoted == cell.quoted &&
                          std::memcmp(known.data, text.data, text.size) == 0;
    if (!is_known) entry = {cell, row};
    return entry.row;
  }

 private:
  static constexpr size_t kMaxBytes = 32;
  struct Entry {
    Cell cell;
    size_t row = 0;
  };
  std::array<Entry, 256> entries_{};
};

size_t CopyUnquoted(Cell cell, uint8_t* out) {
  const auto [data, size] = cell.text;
  size_t filled = 0;
  for (size_t at = 0; at < size;) {
    // Of two quotes, the first is kept.
    const void* quote = cell.quoted ? std::memchr(data + at, kQuote, size - at) : nullptr;
    const size_t stop = quote == nullptr ? size : static_cast<const uint8_t*>(quote) - data + 1;
    std::memcpy(out + filled, data + at, stop - at);
    filled += stop - at;
    at = stop + 1;
  }
  return filled;
}

}  // namespace

std::optional<std::vector<uint32_t>> CutRows(Span text, const std::vector<Span>& rows, const Dialect& dialect,
                                             uint32_t* bounds) {
  if (text.size >= INT32_MAX || dialect.width == 0) return std::nullopt;
  Cutter cutter(text, dialect);
  std::vector<uint32_t> multiline;
  for (size_t row = 0; row < rows.size(); ++row) {
    const auto [data, size] = rows[row];
    if (size >= 3 && std::memcmp(data, "\xef\xbb\xbf", 3) == 0) return std::nullopt;
    const size_t start = data - text.data;
    if (!cutter.Cut(start, start + size, bounds + (row * (dialect.width + 1)))) return std::nullopt;
    if (cutter.has_break()) multiline.push_back(static_cast<uint32_t>(row));
  }
  return multiline;
}

std::vector<uint32_t> ReadNumbers(const Table& table, const std::vector<NumberColumn>& columns,
                                  [[maybe_unused]] bool vectorised) {
  std::vector<uint32_t> left;
  for (size_t first = 0; first < table.rows; first += kTileRows) {
    const size_t count = std::min(kTileRows, table.rows - first);
    for (size_t at = 0; at < columns.size(); ++at) {
      const NumberColumn& column = columns[at];
      uint32_t undone = ~uint32_t{0} >> (kTileRows - count);
#ifdef __x86_64__
      if (vectorised && __builtin_cpu_supports("avx2")) undone &= ~ReadShortNumbers(table, column, first, count);
#endif
      for (; undone != 0; undone &= undone - 1) {
        const size_t row = first + __builtin_ctz(undone);
        const Span cell = CellOf(table, row, column.place).text;
        if (cell.size == 0) {
          column.out[row] = column.fill;
        } else if (!decimal::Read(cell, column.decimal_mark, column.out[row])) {
          left.insert(left.end(), {static_cast<uint32_t>(at), static_cast<uint32_t>(row)});
        }
      }
    }
  }
  return left;
}

size_t PackTexts(const Table& table, size_t place, uint8_t* out, size_t capacity, int32_t* lengths) {
  RecentCells recent;
  size_t filled = 0;
  for (size_t row = 0; row < table.rows; ++row) {
    const Cell cell = CellOf(table, row, place);
    if (const size_t first = recent.FirstRowOf(cell, row); first != row) {
      lengths[row] = -1 - static_cast<int32_t>(first);
      continue;
    }
    if (cell.text.size > capacity - filled) throw Error(Code::kInternal, "A column's texts have no room");
    const size_t length = CopyUnquoted(cell, out + filled);
    lengths[row] = static_cast<int32_t>(length);
    filled += length;
  }
  return filled;
}

}  // namespace tensorfeed::csv
