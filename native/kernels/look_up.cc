#include "kernels/look_up.h"

#include <algorithm>
#include <array>
#include <cstring>

#include "common/error.h"
#include "kernels/convert.h"
#include "kernels/vectorised.h"

namespace tensorfeed {
namespace {

template <size_t kWidth>
void CopyEntries(const uint8_t* dictionary, const uint32_t* indices, size_t count, uint8_t* out) {
#pragma GCC unroll 4
  for (size_t i = 0; i < count; ++i)
    std::memcpy(out + (i * kWidth), dictionary + (size_t{indices[i]} * kWidth), kWidth);
}

auto CopierOf(size_t width) {
  switch (width) {
    case 1:
      return CopyEntries<1>;
    case 2:
      return CopyEntries<2>;
    case 4:
      return CopyEntries<4>;
    case 8:
      return CopyEntries<8>;
    default:
      throw Error(Code::kInternal, "A dictionary's entries have an unknown width");
  }
}

}  // namespace

void LookUp(Span dictionary, DType from, const uint32_t* indices, size_t count, DType to, uint8_t* out) {
  const size_t width = InfoOf(from).width;
  const auto copy = CopierOf(width);
  uint32_t most = 0;
  RunVectorised([&] {
    uint32_t found = 0;
    for (size_t i = 0; i < count; ++i) found = std::max(found, indices[i]);
    most = found;
  });
  if (count > 0 && (size_t{most} + 1) * width > dictionary.size) {
    throw Error(Code::kDataLoss, "a page names an entry that its dictionary lacks");
  }
  if (from == to) return copy(dictionary.data, indices, count, out);
  std::array<uint64_t, 512> tile{};
  const VectorLevel level = BestVectorLevel();
  for (size_t at = 0; at < count; at += tile.size()) {
    const size_t length = std::min(tile.size(), count - at);
    copy(dictionary.data, indices + at, length, reinterpret_cast<uint8_t*>(tile.data()));
    Convert({from, to, {}}, tile.data(), out + (at * InfoOf(to).width), length, level);
  }
}

}  // namespace tensorfeed
