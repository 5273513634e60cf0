#include "kernels/antialias_bytes.h"

#ifdef __x86_64__
#include <immintrin.h>
#endif

#include <algorithm>
#include <array>

// Saved states and disk caches depend on this arithmetic.
namespace tensorfeed {
namespace {

using Taps = AntialiasBytes::Taps;

constexpr size_t kStripRows = AntialiasBytes::kStripRows;
constexpr size_t kVectorBytes = 32;
constexpr int kFractionBits = 8;
constexpr uint16_t kHalf = 1 << (kFractionBits - 1);
constexpr int32_t kWholeWeight = 1 << 16;

size_t Padded(size_t count) { return (count + kVectorBytes - 1) / kVectorBytes * kVectorBytes; }

uint16_t Weighted(uint16_t value, uint16_t weight) { return static_cast<uint32_t>(value) * weight >> 16; }

void SumDown(const Pixels& source, const Taps& rows, size_t y, uint16_t* __restrict sums) {
  const size_t count = source.width * source.channels;
  std::fill_n(sums, count, 0);
  for (size_t tap = y * rows.count; tap < (y + 1) * rows.count; ++tap) {
    const uint8_t* row = source.Row(rows.sources[tap]);
    const uint16_t weight = rows.weights[tap];
    for (size_t i = 0; i < count; ++i) sums[i] += Weighted(row[i] << kFractionBits, weight);
  }
}

void SumAcross(const uint16_t* sums, const Taps& columns, size_t channels, uint8_t* __restrict out) {
  for (size_t first = 0; first < columns.sources.size(); first += columns.count) {
    for (size_t channel = 0; channel < channels; ++channel) {
      uint16_t sum = kHalf;
      for (size_t tap = first; tap < first + columns.count; ++tap) {
        sum += Weighted(sums[columns.sources[tap] * channels + channel], columns.weights[tap]);
      }
      *out++ = sum >> kFractionBits;
    }
  }
}

#ifdef __x86_64__
// A plain __m256i would lose its attributes in a template.
struct Vector {
  __m256i lanes;
};

[[gnu::target("avx2")]] __m256i Load(const void* from) { return _mm256_loadu_si256(static_cast<const __m256i*>(from)); }
[[gnu::target("avx2")]] void Store(__m256i lanes, void* to) { _mm256_storeu_si256(static_cast<__m256i*>(to), lanes); }
[[gnu::target("avx2")]] __m256i Repeated(uint16_t value) { return _mm256_set1_epi16(static_cast<int16_t>(value)); }

// Here and below, zero stands for any number. The source's rows must have at least kVectorBytes.
template <size_t kTaps>
[[gnu::target("avx2")]] void SumDownAvx2(const Pixels& source, const Taps& rows, size_t y, size_t any_taps,
                                         uint16_t* __restrict sums) {
  const size_t taps = kTaps == 0 ? any_taps : kTaps;
  std::array<const uint8_t*, kTaps == 0 ? AntialiasBytes::kMaxTaps : kTaps> sources{};
  for (size_t tap = 0; tap < taps; ++tap) sources[tap] = source.Row(rows.sources[y * rows.count + tap]);
  const uint16_t* weights = &rows.weights[y * rows.count];
  const __m256i zero = _mm256_setzero_si256();
  const size_t last = source.width * source.channels - kVectorBytes;
  for (size_t next = 0; next < last + kVectorBytes; next += kVectorBytes) {
    const size_t at = std::min(next, last);
    __m256i low = zero;
    __m256i high = zero;
    for (size_t tap = 0; tap < taps; ++tap) {
      const __m256i bytes = Load(sources[tap] + at);
      const __m256i weight = Repeated(weights[tap]);
      low = _mm256_add_epi16(low, _mm256_mulhi_epu16(_mm256_unpacklo_epi8(zero, bytes), weight));
      high = _mm256_add_epi16(high, _mm256_mulhi_epu16(_mm256_unpackhi_epi8(zero, bytes), weight));
    }
    Store(_mm256_permute2x128_si256(low, high, 0x20), sums + at);
    Store(_mm256_permute2x128_si256(low, high, 0x31), sums + at + kVectorBytes / 2);
  }
}

void SumDownAvx2(const Pixels& source, const Taps& rows, size_t y, uint16_t* sums) {
  size_t taps = rows.count;
  while (taps > 2 && rows.weights[y * rows.count + taps - 1] == 0) --taps;
  const auto sum = taps == 2   ? SumDownAvx2<2>
                   : taps == 3 ? SumDownAvx2<3>
                   : taps == 4 ? SumDownAvx2<4>
                               : SumDownAvx2<0>;
  sum(source, rows, y, taps, sums);
}

// Transposes eight words by eight, in each half of the vectors.
[[gnu::target("avx2"), gnu::always_inline]] inline void TransposeHalves(std::array<Vector, 8>& block) {
  for (int round = 0; round < 3; ++round) {
    const std::array<Vector, 8> old = block;
    for (size_t i = 0; i < 4; ++i) {
      block[2 * i].lanes = _mm256_unpacklo_epi16(old[i].lanes, old[i + 4].lanes);
      block[2 * i + 1].lanes = _mm256_unpackhi_epi16(old[i].lanes, old[i + 4].lanes);
    }
  }
}

// Gives each value of a row one vector, with a lane for each row of the strip.
[[gnu::target("avx2")]] void Turn(const uint16_t* sums, size_t stride, uint16_t* __restrict turned) {
  for (size_t at = 0; at < stride; at += 8) {
    std::array<Vector, 8> block{};
    for (size_t row = 0; row < 8; ++row) {
      const auto* upper = reinterpret_cast<const __m128i*>(sums + row * stride + at);
      const auto* lower = reinterpret_cast<const __m128i*>(sums + (row + 8) * stride + at);
      block[row].lanes = _mm256_loadu2_m128i(lower, upper);
    }
    TransposeHalves(block);
    for (size_t value = 0; value < 8; ++value) Store(block[value].lanes, turned + (at + value) * kStripRows);
  }
}

template <size_t kTaps, size_t kChannels>
[[gnu::target("avx2")]] void SumAcrossAvx2(const uint16_t* turned, const Taps& columns, size_t any_channels,
                                           uint16_t* __restrict out) {
  const size_t taps = kTaps == 0 ? columns.count : kTaps;
  const size_t channels = kChannels == 0 ? any_channels : kChannels;
  const int32_t* sources = columns.sources.data();
  const uint16_t* weights = columns.weights.data();
  for (const uint16_t* end = weights + columns.weights.size(); weights < end; sources += taps, weights += taps) {
    for (size_t channel = 0; channel < channels; ++channel, out += kStripRows) {
      __m256i sum = Repeated(kHalf);
      for (size_t tap = 0; tap < taps; ++tap) {
        const __m256i values = Load(turned + (sources[tap] * channels + channel) * kStripRows);
        sum = _mm256_add_epi16(sum, _mm256_mulhi_epu16(values, Repeated(weights[tap])));
      }
      Store(sum, out);
    }
  }
}

auto AcrossAvx2For(size_t taps, size_t channels) {
  if (channels != 3) return SumAcrossAvx2<0, 0>;
  return taps == 2   ? SumAcrossAvx2<2, 3>
         : taps == 3 ? SumAcrossAvx2<3, 3>
         : taps == 4 ? SumAcrossAvx2<4, 3>
                     : SumAcrossAvx2<0, 3>;
}

// The high bytes of two neighbouring values make one word, so that words can be transposed.
[[gnu::target("avx2")]] void TurnBack(const uint16_t* turned, size_t stride, uint8_t* __restrict out) {
  const __m256i high = Repeated(0xFF00);
  for (size_t at = 0; at < stride; at += 16) {
    std::array<Vector, 8> block{};
    for (size_t pair = 0; pair < 8; ++pair) {
      const uint16_t* first = turned + (at + 2 * pair) * kStripRows;
      block[pair].lanes =
          _mm256_or_si256(_mm256_srli_epi16(Load(first), 8), _mm256_and_si256(Load(first + kStripRows), high));
    }
    TransposeHalves(block);
    for (size_t row = 0; row < 8; ++row) {
      _mm256_storeu2_m128i(reinterpret_cast<__m128i*>(out + (row + 8) * stride + at),
                           reinterpret_cast<__m128i*>(out + row * stride + at), block[row].lanes);
    }
  }
}
#endif

}  // namespace

AntialiasBytes::Taps::Taps(const Sampling& sampling) : outputs(sampling.sources.size() / sampling.taps) {
  for (size_t first = 0; first < sampling.weights.size(); first += sampling.taps) {
    for (size_t tap = count; tap < sampling.taps; ++tap) count = sampling.weights[first + tap] == 0 ? count : tap + 1;
  }
  sources.resize(outputs * count);
  weights.resize(outputs * count);
  for (size_t output = 0; output < outputs; ++output) {
    // Rounding the running total makes the weights add up to one, so that a flat image stays as it is.
    float total = 0;
    int32_t given = 0;
    for (size_t tap = 0; tap < count; ++tap) {
      total += sampling.weights[output * sampling.taps + tap];
      const auto due = std::min(static_cast<int32_t>(total * (2 * kWholeWeight) + 1) / 2, kWholeWeight - 1);
      sources[output * count + tap] = sampling.sources[output * sampling.taps + tap];
      weights[output * count + tap] = due - given;
      given = due;
    }
  }
}

AntialiasBytes::AntialiasBytes(const Pixels& source, const Sampling& rows, const Sampling& columns, VectorLevel level)
    : source_(source),
      rows_(rows),
      columns_(columns),
      avx2_(level != VectorLevel::kBaseline && source.width * source.channels >= kVectorBytes),
      stride_(Padded(source.width * source.channels)),
      out_stride_(Padded(columns_.outputs * source.channels)),
      sums_(kStripRows * stride_),
      turned_(avx2_ ? kStripRows * stride_ : 0),
      turned_results_(avx2_ ? kStripRows * out_stride_ : 0),
      results_(kStripRows * out_stride_) {}

Pixels AntialiasBytes::Strip(size_t first) {
  const size_t height = std::min(kStripRows, rows_.outputs - first);
  const size_t channels = source_.channels;
  Pixels strip{results_.data(),
               static_cast<int64_t>(height),
               static_cast<int64_t>(columns_.outputs),
               channels,
               DType::kUint8,
               out_stride_,
               {}};
#ifdef __x86_64__
  if (avx2_) {
    for (size_t row = 0; row < height; ++row) SumDownAvx2(source_, rows_, first + row, &sums_[row * stride_]);
    Turn(sums_.data(), stride_, turned_.data());
    AcrossAvx2For(columns_.count, channels)(turned_.data(), columns_, channels, turned_results_.data());
    TurnBack(turned_results_.data(), out_stride_, results_.data());
    return strip;
  }
#endif
  for (size_t row = 0; row < height; ++row) {
    SumDown(source_, rows_, first + row, sums_.data());
    SumAcross(sums_.data(), columns_, channels, &results_[row * out_stride_]);
  }
  return strip;
}

}  // namespace tensorfeed
