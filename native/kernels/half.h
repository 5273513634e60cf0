#pragma once

#include <cmath>
#include <cstdint>
#include <cstring>

namespace tensorfeed {

template <typename To, typename From>
To BitCast(From from) {
  static_assert(sizeof(To) == sizeof(From));
  To to;
  std::memcpy(&to, &from, sizeof to);
  return to;
}

// Drops the low bits of a number, rounding to nearest and ties to even.
inline uint32_t ShiftRounded(uint32_t bits, unsigned shift) {
  return (bits + (1U << (shift - 1)) - 1 + ((bits >> shift) & 1)) >> shift;
}

struct Bfloat16 {
  uint16_t bits;

  float ToFloat() const { return BitCast<float>(uint32_t{bits} << 16); }

  static Bfloat16 FromFloat(float number) {
    const auto wide = BitCast<uint32_t>(number);
    return {static_cast<uint16_t>(std::isnan(number) ? (wide >> 16) | 0x40 : ShiftRounded(wide, 16))};
  }
};

struct Float16 {
  uint16_t bits;

  static constexpr uint32_t kRebias = (127 - 15) << 23;
  static constexpr uint32_t kInfinity = 0x7C00;
  static constexpr uint32_t kSmallestNormal = 0x0400;

  float ToFloat() const {
    const uint32_t magnitude = bits & 0x7FFFU;
    uint32_t wide = (magnitude << 13) + (magnitude >= kInfinity ? 2 * kRebias : kRebias);
    if (magnitude < kSmallestNormal) wide = BitCast<uint32_t>(static_cast<float>(magnitude) * 0x1p-24F);
    return BitCast<float>(wide | (bits & 0x8000U) << 16);
  }

  static Float16 FromFloat(float number) {
    const float size = std::fabs(number);
    uint32_t magnitude = std::isnan(number) ? kInfinity | 0x200 : kInfinity;
    if (size < 0x1p-14F) {
      magnitude = static_cast<uint32_t>(std::nearbyint(size * 0x1p24F));
    } else if (size < 0x1p16F) {
      magnitude = ShiftRounded(BitCast<uint32_t>(size) - kRebias, 13);
    }
    return {static_cast<uint16_t>(magnitude | (std::signbit(number) ? 0x8000U : 0))};
  }
};

}  // namespace tensorfeed
