#include "formats/columns.h"

#include <lz4frame.h>

#include <algorithm>
#include <array>
#include <cstring>
#include <limits>
#include <memory>
#include <new>
#include <utility>

#include "common/error.h"

namespace tensorfeed::columns {
namespace {

void Require(bool condition, const char* problem) {
  if (!condition) throw Error(Code::kDataLoss, problem);
}

constexpr const char* kCutShort = "a page has fewer values than it says";

// Up to eight bytes from `at` on, with zeros for those past the end.
uint64_t WordAt(Span input, size_t at) {
  uint64_t word = 0;
  if (at < input.size) std::memcpy(&word, input.data + at, std::min(sizeof word, input.size - at));
  return word;
}

uint64_t ReadVarint(Span input, size_t& at) {
  uint64_t value = 0;
  for (int shift = 0;; shift += 7) {
    Require(at < input.size && shift < 35, kCutShort);
    const uint8_t byte = input.data[at++];
    value |= uint64_t{byte & 0x7fU} << shift;
    if (byte < 0x80) return value;
  }
}

// Eight values take `kBits` bytes. With that known, each is a load, a shift and a mask.
template <typename T, size_t kBits>
void UnpackGroups(const uint8_t* input, size_t groups, T* out) {
  for (size_t group = 0; group < groups; ++group, input += kBits, out += 8) {
#pragma GCC unroll 8
    for (size_t i = 0; i < 8; ++i) {
      uint64_t word = 0;
      std::memcpy(&word, input + (i * kBits / 8), sizeof word);
      out[i] = static_cast<T>((word >> (i * kBits % 8)) & ((uint64_t{1} << kBits) - 1));
    }
  }
}

template <typename T, size_t... kBits>
constexpr auto UnpackersOf(std::index_sequence<kBits...> /*unused*/) {
  return std::array{UnpackGroups<T, kBits>...};
}

template <typename T>
void Unpack(Span input, size_t bit_width, T* out, size_t count) {
  static constexpr auto kUnpackers = UnpackersOf<T>(std::make_index_sequence<std::numeric_limits<T>::digits + 1>());
  const uint64_t mask = (uint64_t{1} << bit_width) - 1;
  // So many values can each be read as a whole word.
  const size_t safe = input.size < 8 ? 0 : 8 * std::min(count / 8, (input.size - 8) / std::max<size_t>(1, bit_width));
  kUnpackers[bit_width](input.data, safe / 8, out);
  for (size_t i = safe, bit = safe * bit_width; i < count; ++i, bit += bit_width) {
    out[i] = static_cast<T>((WordAt(input, bit / 8) >> (bit % 8)) & mask);
  }
}

template <typename T>
void Decode(Span input, int bits, T* out, size_t count) {
  Require(bits >= 0 && bits <= std::numeric_limits<T>::digits, "a page has an impossible bit width");
  const auto bit_width = static_cast<size_t>(bits);
  for (size_t at = 0, done = 0; done < count;) {
    const uint64_t header = ReadVarint(input, at);
    const bool packed = (header & 1U) != 0;
    const size_t length = std::min<uint64_t>(count - done, (header >> 1U) * (packed ? 8 : 1));
    const size_t bytes = ((packed ? length : 1) * bit_width + 7) / 8;
    Require(bytes <= input.size - at, kCutShort);
    if (packed) {
      Unpack({input.data + at, input.size - at}, bit_width, out + done, length);
    } else if (length > 0) {
      std::fill_n(out + done, length, static_cast<T>(WordAt({input.data + at, bytes}, 0)));
    }
    at += bytes;
    done += length;
  }
}

}  // namespace

uint32_t DecodeHybrid(Span input, int bit_width, uint8_t* out, size_t count) {
  Decode(input, bit_width, out, count);
  uint8_t least = UINT8_MAX;
  for (size_t i = 0; i < count; ++i) least = std::min(least, out[i]);
  return least;
}

void DecodeHybrid(Span input, int bit_width, uint32_t* out, size_t count) { Decode(input, bit_width, out, count); }

bool DecompressLz4Frame(Span packed, uint8_t* out, size_t raw_bytes) {
  LZ4F_dctx* created = nullptr;
  if (LZ4F_isError(LZ4F_createDecompressionContext(&created, LZ4F_VERSION)) != 0) throw std::bad_alloc();
  const std::unique_ptr<LZ4F_dctx, decltype(&LZ4F_freeDecompressionContext)> context(created,
                                                                                     LZ4F_freeDecompressionContext);
  size_t consumed = packed.size;
  size_t produced = raw_bytes;
  return LZ4F_decompress(context.get(), out, &produced, packed.data, &consumed, nullptr) == 0 && produced == raw_bytes;
}

}  // namespace tensorfeed::columns
