#include "kernels/spatial.h"

#include <algorithm>
#include <cmath>
#include <cstring>
#include <type_traits>

#include "kernels/vectorised.h"

namespace tensorfeed::spatial {
namespace {

// The size of a pixel, which the compiler knows for the usual ones.
template <typename Visit>
void WithSize(size_t size, const Visit& visit) {
  if (size == 1) return visit(std::integral_constant<size_t, 1>());
  if (size == 3) return visit(std::integral_constant<size_t, 3>());
  if (size == 12) return visit(std::integral_constant<size_t, 12>());
  visit(size);
}

template <typename T>
T Rounded(float value) {
  if constexpr (std::is_same_v<T, float>) return value;
  return static_cast<T>(static_cast<int>(value + 0.5F));  // NOLINT(bugprone-incorrect-roundings): never negative.
}

// Anything outside [-1, length] is as good as its nearer end, and then fits an int.
double Near(double place, double length) { return std::min(std::max(place, -1.0), length); }

void NearestPlaces(double start, double step, int count, double length, int32_t* __restrict places) {
  for (int x = 0; x < count; ++x) places[x] = static_cast<int32_t>(Near(start + step * x, length) + 1.5) - 1;
}

// For each of `count` places on a line, the pixel before it and the share of the one after.
void LinearPlaces(double start, double step, int count, double length, int32_t* __restrict before,
                  float* __restrict shares) {
  for (int x = 0; x < count; ++x) {
    const double place = Near(start + step * x, length);
    before[x] = static_cast<int32_t>(place + 1) - 1;
    shares[x] = static_cast<float>(place - before[x]);
  }
}

// The channels of an RGB pixel, and one more.
using Lanes = float __attribute__((vector_size(16)));
using IntLanes = int32_t __attribute__((vector_size(16)));

Lanes LanesOf(const uint8_t* pixel) {
  uint16_t pair = 0;
  std::memcpy(&pair, pixel, sizeof pair);
  const int32_t all = pair | pixel[2] << 16;
  const IntLanes own = IntLanes{all, all, all, all} & IntLanes{0xFF, 0xFF00, 0xFF0000, 0};
  return __builtin_convertvector(own, Lanes) * Lanes{1, 0x1p-8F, 0x1p-16F, 0};
}

template <typename Value>
Value Between(Value top_left, Value top_right, Value bottom_left, Value bottom_right, float rightward, float downward) {
  const Value upper = top_left + (top_right - top_left) * rightward;
  const Value lower = bottom_left + (bottom_right - bottom_left) * rightward;
  return upper + (lower - upper) * downward;
}

template <typename T, typename Channels>
void Interpolate(const Pixels& image, Channels channels, const Matrix& matrix, const T* fill, T* out) {
  const auto* values = reinterpret_cast<const T*>(image.data);
  const auto height = static_cast<uint32_t>(image.height);
  const auto width = static_cast<uint32_t>(image.width);
  const auto pixel = [=](uint32_t y, uint32_t x) {
    return y < height && x < width ? values + (size_t{y} * width + x) * channels : fill;
  };
  std::vector<int32_t> places(2 * size_t{width});
  std::vector<float> shares(places.size());
  int32_t* const lefts = places.data();
  int32_t* const tops = lefts + width;
  float* const rightward = shares.data();
  float* const downward = rightward + width;
  for (uint32_t y = 0; y < height; ++y) {
    LinearPlaces(matrix[1] * y + matrix[2], matrix[0], static_cast<int>(width), width, lefts, rightward);
    LinearPlaces(matrix[4] * y + matrix[5], matrix[3], static_cast<int>(width), height, tops, downward);
    for (size_t x = 0; x < width; ++x, out += channels) {
      const T* a = pixel(tops[x], lefts[x]);
      const T* b = pixel(tops[x], lefts[x] + 1);
      const T* c = pixel(tops[x] + 1, lefts[x]);
      const T* d = pixel(tops[x] + 1, lefts[x] + 1);
      if constexpr (std::is_same_v<T, uint8_t> && std::is_same_v<Channels, std::integral_constant<size_t, 3>>) {
        const Lanes mixed = Between(LanesOf(a), LanesOf(b), LanesOf(c), LanesOf(d), rightward[x], downward[x]);
        const IntLanes rounded = __builtin_convertvector(mixed + 0.5F, IntLanes);
        for (size_t channel = 0; channel < channels; ++channel) out[channel] = static_cast<uint8_t>(rounded[channel]);
      } else {
        for (size_t at = 0; at < channels; ++at)
          out[at] = Rounded<T>(Between<float>(a[at], b[at], c[at], d[at], rightward[x], downward[x]));
      }
    }
  }
}

// The place in [0, length) that stands for any other, or -1 for none.
int64_t Inside(int64_t place, int64_t length, Border border) {
  if (place >= 0 && place < length) return place;
  if (border == Border::kConstant) return -1;
  if (border == Border::kEdge || length == 1) return std::clamp<int64_t>(place, 0, length - 1);
  const int64_t repeats_edge = border == Border::kSymmetric ? 1 : 0;
  const int64_t period = 2 * (length - 1 + repeats_edge);
  const int64_t phase = (place % period + period) % period;
  return phase < length ? phase : period - repeats_edge - phase;
}

template <typename T>
void AddWeighted(const T* __restrict row, float weight, size_t count, float* __restrict sum) {
  for (size_t i = 0; i < count; ++i) sum[i] += weight * row[i];
}

template <typename T>
void BlurAs(const Pixels& image, const std::vector<float>& down, const std::vector<float>& across, T* out) {
  const auto [channels, count] = std::pair{image.channels, image.width * image.channels};
  const auto reach = static_cast<int64_t>(across.size() / 2);
  std::vector<float> padded(count + 2 * reach * channels);
  std::vector<float> sum(count);
  float* row = padded.data() + reach * channels;
  for (int64_t y = 0; y < image.height; ++y, out += count) {
    std::fill_n(row, count, 0.0F);
    int64_t source = y - static_cast<int64_t>(down.size() / 2);
    for (const float weight : down) {
      AddWeighted(reinterpret_cast<const T*>(image.Row(Inside(source++, image.height, Border::kReflect))), weight,
                  count, row);
    }
    for (int64_t out_by = 1; out_by <= reach; ++out_by) {
      for (const int64_t x : {-out_by, image.width - 1 + out_by}) {
        std::copy_n(row + Inside(x, image.width, Border::kReflect) * channels, channels,
                    row + x * static_cast<int64_t>(channels));
      }
    }
    std::fill(sum.begin(), sum.end(), 0.0F);
    for (size_t tap = 0; tap < across.size(); ++tap)
      AddWeighted(padded.data() + tap * channels, across[tap], count, sum.data());
    std::transform(sum.begin(), sum.end(), out, [](float value) { return Rounded<T>(value); });
  }
}

// Each copy doubles what is there.
void Repeat(const uint8_t* pixel, size_t pixel_bytes, size_t bytes, uint8_t* out) {
  if (bytes == 0) return;
  std::memcpy(out, pixel, pixel_bytes);
  for (size_t filled = pixel_bytes; filled < bytes; filled *= 2)
    std::memcpy(out + filled, out, std::min(filled, bytes - filled));
}

constexpr int kQuantileBits = 12;

// Newton's method finds each from the one before.
std::array<float, 1 << kQuantileBits> NormalQuantiles() {
  std::array<float, 1 << kQuantileBits> quantiles{};
  const size_t half = quantiles.size() / 2;
  double value = 0;
  for (size_t i = 0; i < half; ++i) {
    const double wanted = (static_cast<double>(i) + 0.5) / static_cast<double>(half);
    for (int round = 0; round < 8; ++round) {
      value += (wanted - std::erf(value * M_SQRT1_2)) / (M_2_SQRTPI * M_SQRT1_2 * std::exp(-value * value / 2));
    }
    quantiles[i] = static_cast<float>(value);
    quantiles[half + i] = -quantiles[i];
  }
  return quantiles;
}

uint64_t SplitMix(uint64_t& state) {
  uint64_t bits = state += 0x9E3779B97F4A7C15;
  bits = (bits ^ bits >> 30) * 0xBF58476D1CE4E5B9;
  bits = (bits ^ bits >> 27) * 0x94D049BB133111EB;
  return bits ^ bits >> 31;
}

}  // namespace

void WarpNearest(const Pixels& image, const Matrix& matrix, const uint8_t* fill, uint8_t* out, VectorLevel level) {
  const auto height = static_cast<uint32_t>(image.height);
  const auto width = static_cast<uint32_t>(image.width);
  std::vector<int32_t> columns(width);
  std::vector<int32_t> rows(width);
  for (uint32_t y = 0; y < height; ++y) {
    const auto locate = [&] {
      NearestPlaces(matrix[1] * y + matrix[2], matrix[0], static_cast<int>(width), width, columns.data());
      NearestPlaces(matrix[4] * y + matrix[5], matrix[3], static_cast<int>(width), height, rows.data());
    };
    RunVectorised(locate, level);
    uint8_t* const line = out + y * image.row_stride;
    WithSize(image.pixel_bytes(), [=, in = image.data, xs = columns.data(), ys = rows.data()](auto size) {
      for (size_t x = 0; x < width; ++x) {
        const auto [row, column] = std::pair<uint32_t, uint32_t>{ys[x], xs[x]};
        std::memcpy(line + x * size, row < height && column < width ? in + (size_t{row} * width + column) * size : fill,
                    size);
      }
    });
  }
}

void WarpBilinear(const Pixels& image, const Matrix& matrix, const uint8_t* fill, uint8_t* out, VectorLevel level) {
  const auto warp = [&](auto channels) {
    if (image.dtype == DType::kUint8) return Interpolate(image, channels, matrix, fill, out);
    Interpolate(image, channels, matrix, reinterpret_cast<const float*>(fill), reinterpret_cast<float*>(out));
  };
  RunVectorised([&] { WithSize(image.channels, warp); }, level);
}

void Blur(const Pixels& image, const std::vector<float>& down, const std::vector<float>& across, uint8_t* out,
          VectorLevel level) {
  const auto blur = [&] {
    if (image.dtype == DType::kUint8) return BlurAs(image, down, across, out);
    BlurAs(image, down, across, reinterpret_cast<float*>(out));
  };
  RunVectorised(blur, level);
}

void Pad(const Pixels& image, const Rectangle& padded, Border border, const uint8_t* fill, uint8_t* out) {
  const size_t stride = padded.width * image.pixel_bytes();
  WithSize(image.pixel_bytes(), [&](auto size) {
    for (int64_t y = 0; y < padded.height; ++y) {
      uint8_t* line = out + y * stride;
      const int64_t source = Inside(padded.top + y, image.height, border);
      if (source < 0) {
        Repeat(fill, size, stride, line);
        continue;
      }
      const uint8_t* row = image.Row(source);
      const auto extend = [&](int64_t x) {
        const int64_t column = Inside(padded.left + x, image.width, border);
        std::memcpy(line + x * size, column < 0 ? fill : row + column * size, size);
      };
      for (int64_t x = 0; x < -padded.left; ++x) extend(x);
      std::memcpy(line + -padded.left * size, row, image.row_stride);
      for (int64_t x = image.width - padded.left; x < padded.width; ++x) extend(x);
    }
  });
}

void Fill(const Pixels& image, const uint8_t* fill) {
  const size_t bytes = image.width * image.pixel_bytes();
  if (image.height > 0) Repeat(fill, image.pixel_bytes(), bytes, image.MutableRow(0));
  for (int64_t y = 1; y < image.height; ++y) std::memcpy(image.MutableRow(y), image.Row(0), bytes);
}

void FillWithNoise(const Pixels& image, uint64_t seed) {
  static const auto quantiles = NormalQuantiles();
  const size_t count = image.width * image.channels;
  for (int64_t y = 0; y < image.height; ++y) {
    uint8_t* row = image.MutableRow(y);
    if (image.dtype == DType::kUint8) {
      std::generate_n(row, count, [&] { return static_cast<uint8_t>(SplitMix(seed)); });
    } else {
      std::generate_n(reinterpret_cast<float*>(row), count,
                      [&] { return quantiles[SplitMix(seed) >> (64 - kQuantileBits)]; });
    }
  }
}

}  // namespace tensorfeed::spatial
