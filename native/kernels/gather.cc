#include "kernels/gather.h"

#include <cstring>

#include "common/error.h"

namespace tensorfeed {
namespace {

// A width known at compile time turns each copy into one move. Wider rows go to the C library's memcpy, which picks
// its vector instructions at run time.
template <size_t kWidth>
void Gather(const uint8_t* rows, size_t row_bytes, const double* positions, size_t count, uint8_t* out) {
  constexpr size_t kLookahead = 4;
  const size_t width = kWidth == 0 ? row_bytes : kWidth;
  for (size_t i = 0; i < count; ++i) {
    if (i + kLookahead < count) __builtin_prefetch(rows + static_cast<size_t>(positions[i + kLookahead]) * width);
    std::memcpy(out + i * width, rows + static_cast<size_t>(positions[i]) * width, width);
  }
}

}  // namespace

void GatherRows(Span rows, size_t row_bytes, const double* positions, size_t count, uint8_t* out) {
  if (row_bytes == 0) return;
  const size_t row_count = rows.size / row_bytes;
  for (size_t i = 0; i < count; ++i) {
    if (!(positions[i] >= 0 && positions[i] < static_cast<double>(row_count))) {
      throw Error(Code::kInvalidArgument, "A position to gather is outside the array");
    }
  }
  switch (row_bytes) {
    case 1:
      return Gather<1>(rows.data, row_bytes, positions, count, out);
    case 2:
      return Gather<2>(rows.data, row_bytes, positions, count, out);
    case 4:
      return Gather<4>(rows.data, row_bytes, positions, count, out);
    case 8:
      return Gather<8>(rows.data, row_bytes, positions, count, out);
    default:
      return Gather<0>(rows.data, row_bytes, positions, count, out);
  }
}

void GatherRanges(Span bytes, const double* starts, const double* ends, size_t count, uint8_t* out, size_t out_size) {
  constexpr size_t kLookahead = 8;
  double total = 0;
  for (size_t i = 0; i < count; ++i) {
    total += ends[i] - starts[i];
    if (!(starts[i] >= 0 && starts[i] <= ends[i] && ends[i] <= static_cast<double>(bytes.size) &&
          total <= static_cast<double>(out_size))) {
      throw Error(Code::kInvalidArgument, "A range to gather is outside its buffer");
    }
  }
  for (size_t i = 0; i < count; ++i) {
    if (i + kLookahead < count) __builtin_prefetch(bytes.data + static_cast<size_t>(starts[i + kLookahead]));
    const auto size = static_cast<size_t>(ends[i] - starts[i]);
    if (size > 0) std::memcpy(out, bytes.data + static_cast<size_t>(starts[i]), size);
    out += size;
  }
}

}  // namespace tensorfeed
