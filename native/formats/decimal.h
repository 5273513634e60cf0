#pragma once

#include <algorithm>
#include <array>
#include <charconv>
#include <cmath>
#include <cstdint>
#include <cstring>

#ifdef __x86_64__
#include <immintrin.h>
#endif

#include "common/span.h"

// Reads a decimal number as the nearest double.
namespace tensorfeed::decimal {

#ifdef __x86_64__
// ReadShort loads so many bytes before a number's end, whatever its length.
constexpr size_t kShortBytes = 16;

// By the place of the mark, or kShortBytes for none: what closes the gap that it leaves, and what then to divide by.
struct alignas(32) Closing {
  std::array<int8_t, kShortBytes> order{};
  double divisor = 1;
};

constexpr std::array<Closing, kShortBytes + 1> MakeClosings() {
  std::array<Closing, kShortBytes + 1> closings{};
  for (size_t mark = 0; mark <= kShortBytes; ++mark) {
    for (size_t at = 0; at < kShortBytes; ++at) {
      closings[mark].order[at] = static_cast<int8_t>(static_cast<int>(at) - (at <= mark && mark < kShortBytes ? 1 : 0));
      if (at > mark) closings[mark].divisor *= 10;
    }
  }
  return closings;
}

// The usual number, with next to no branches. Its 15 digits fit a double, so one division rounds rightly. It leaves an
// integer with a leading zero. `text` is not empty.
[[gnu::target("avx2")]] inline bool ReadShort(Span text, uint8_t mark, double& out) {
  static constexpr auto kClosings = MakeClosings();
  static constexpr std::array<double, 2> kSigns = {1, -1};
  const size_t negative = text.data[0] == '-' ? 1 : 0;
  const size_t length = text.size - negative;
  if (length >= kShortBytes) return false;
  const __m128i bytes = _mm_loadu_si128(reinterpret_cast<const __m128i*>(text.data + text.size - kShortBytes));
  const __m128i from_end = _mm_set_epi8(0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15);
  const __m128i inside = _mm_cmpgt_epi8(_mm_set1_epi8(static_cast<char>(length)), from_end);
  const __m128i digits = _mm_and_si128(_mm_xor_si128(bytes, _mm_set1_epi8('0')), inside);
  const auto others = static_cast<uint32_t>(_mm_movemask_epi8(_mm_adds_epu8(digits, _mm_set1_epi8(0x76))));
  const auto marks =
      static_cast<uint32_t>(_mm_movemask_epi8(_mm_cmpeq_epi8(bytes, _mm_set1_epi8(static_cast<char>(mark)))));
  if (((others & (others - 1)) | (others & ~marks)) != 0) return false;
  if (others == 0 ? length == 0 || (text.data[negative] == '0' && length > 1) : length == 1) return false;

  const Closing& closing = kClosings[__builtin_ctz(others | (1U << kShortBytes))];
  const __m128i closed = _mm_shuffle_epi8(digits, _mm_loadu_si128(reinterpret_cast<const __m128i*>(&closing.order)));
  const __m128i twos = _mm_maddubs_epi16(closed, _mm_set1_epi16(10 + (1 << 8)));
  const __m128i fours = _mm_madd_epi16(twos, _mm_set1_epi32(100 + (1 << 16)));
  const __m128i eights = _mm_madd_epi16(_mm_packus_epi32(fours, fours), _mm_set1_epi32(10000 + (1 << 16)));
  const __m128d halves = _mm_cvtepi32_pd(eights);
  out = ((_mm_cvtsd_f64(halves) * 1e8) + _mm_cvtsd_f64(_mm_unpackhi_pd(halves, halves))) /
        (closing.divisor * kSigns[negative]);
  return true;
}
#endif

// Any finite number, with an exponent too. It leaves what may be an id: an integer with a leading zero, or past 2^53.
inline bool Read(Span text, uint8_t mark, double& out) {
  constexpr double kMaxSafeInteger = 9007199254740991;
  std::array<char, 64> respelled;  // NOLINT(cppcoreguidelines-pro-type-member-init)
  const char* start = reinterpret_cast<const char*>(text.data);
  if (mark != '.') {
    if (text.size > respelled.size() || std::memchr(start, '.', text.size) != nullptr) return false;
    std::replace_copy(start, start + text.size, respelled.data(), static_cast<char>(mark), '.');
    start = respelled.data();
  }
  const char* end = start + text.size;
  const auto is_digit = [](char character) { return character >= '0' && character <= '9'; };
  const char* first = start + (start < end && *start == '-' ? 1 : 0);
  if (first == end || !(is_digit(*first) || *first == '.')) return false;
  if (*first == '0' && end - first > 1 && std::all_of(first, end, is_digit)) return false;
  const auto [stop, error] = std::from_chars(start, end, out);
  if (error != std::errc() || stop != end) return false;
  return std::abs(out) <= kMaxSafeInteger || std::any_of(first, end, [](char own) { return own == 'e' || own == 'E'; });
}

}  // namespace tensorfeed::decimal
