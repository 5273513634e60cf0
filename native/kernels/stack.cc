#include "kernels/stack.h"

#include <algorithm>
#include <array>
#include <cstring>

#include "kernels/convert.h"

namespace tensorfeed {
namespace {

// A tile of so many values of so many inputs stays in the nearest cache from its cast until it is written.
constexpr size_t kTileValues = 256;
constexpr size_t kTileInputs = 4;

template <typename T>
using Tile = std::array<std::array<T, kTileValues>, kTileInputs>;

// A number of inputs that is known at compile time makes one store of each row's values.
template <typename T, size_t kInputs>
void Interleave(const Tile<T>& tile, size_t count, size_t row_bytes, uint8_t* out) {
  for (size_t at = 0; at < count; ++at) {
    std::array<T, kInputs> row{};
    for (size_t input = 0; input < kInputs; ++input) row[input] = tile[input][at];
    std::memcpy(out + (at * row_bytes), row.data(), sizeof row);
  }
}

template <typename T>
void StackAs(const std::vector<StackInput>& inputs, size_t count, DType to, uint8_t* out) {
  static constexpr std::array kInterleavers = {Interleave<T, 1>, Interleave<T, 2>, Interleave<T, 3>, Interleave<T, 4>};
  const VectorLevel level = BestVectorLevel();
  const size_t row_bytes = inputs.size() * sizeof(T);
  Tile<T> tile{};
  for (size_t start = 0; start < count; start += kTileValues) {
    const size_t length = std::min(kTileValues, count - start);
    for (size_t first = 0; first < inputs.size(); first += kTileInputs) {
      const size_t taken = std::min(kTileInputs, inputs.size() - first);
      for (size_t at = 0; at < taken; ++at) {
        const auto [from, values] = inputs[first + at];
        Convert({from, to, {}}, values + (start * InfoOf(from).width), tile[at].data(), length, level);
      }
      kInterleavers[taken - 1](tile, length, row_bytes, out + (start * row_bytes) + (first * sizeof(T)));
    }
  }
}

}  // namespace

void Stack(const std::vector<StackInput>& inputs, size_t count, DType to, uint8_t* out) {
  switch (InfoOf(to).width) {
    case 1:
      return StackAs<uint8_t>(inputs, count, to, out);
    case 2:
      return StackAs<uint16_t>(inputs, count, to, out);
    case 4:
      return StackAs<uint32_t>(inputs, count, to, out);
    default:
      return StackAs<uint64_t>(inputs, count, to, out);
  }
}

}  // namespace tensorfeed
