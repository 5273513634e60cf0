#include "kernels/resample.h"

#include <algorithm>
#include <array>
#include <cstring>
#include <utility>
#include <vector>

#include "kernels/antialias_bytes.h"
#include "kernels/bilinear_rgb.h"
#include "kernels/vectorised.h"

namespace tensorfeed {
namespace {

// Up to four channels of a pixel. Rows of floats have room after them for the lanes that a last pixel leaves unused.
using Lanes = float __attribute__((vector_size(16)));
constexpr size_t kLanes = 4;
constexpr size_t kTapsAtOnce = 4;
constexpr size_t kRowsAtOnce = 4;

Lanes Load(const float* from) {
  Lanes lanes;
  std::memcpy(&lanes, from, sizeof(lanes));
  return lanes;
}

void Store(Lanes lanes, float* to) { std::memcpy(to, &lanes, sizeof(lanes)); }

std::vector<float> FloatRow(size_t count) { return std::vector<float>(count + kLanes); }

class Output {
 public:
  Output(const Sampling& columns, size_t channels, ValueChain& chain, uint8_t* out)
      : count_(columns.sources.size() / columns.taps * channels), chain_(chain), next_(out) {}

  // The values in a row.
  size_t count() const { return count_; }

  void Add(const void* row) { chain_.Run(static_cast<const uint8_t*>(row), TakeRow(), count_); }

  // The place of the next row, for values that have been through the chain's steps.
  uint8_t* TakeRow() { return std::exchange(next_, next_ + count_ * InfoOf(chain_.to()).width); }

 private:
  size_t count_;
  ValueChain& chain_;
  uint8_t* next_;
};

// The two forms of source row that the loops read. Any other dtype is converted first.
struct ByteRows {
  const Pixels& source;

  const uint8_t* Get(int64_t y, size_t /*place*/) const { return source.Row(y); }
};

struct FloatRows {
  const Pixels& source;
  std::array<std::vector<float>, kTapsAtOnce> places = {};

  const float* Get(int64_t y, size_t place) {
    if (source.dtype == DType::kFloat32) return reinterpret_cast<const float*>(source.Row(y));
    std::vector<float>& row = places[place];
    row.resize(source.width * source.channels);
    Convert({source.dtype, DType::kFloat32, std::nullopt}, source.Row(y), row.data(), row.size());
    return row.data();
  }
};

template <size_t kPixelBytes>
void PickPixels(const uint8_t* row, const std::vector<int32_t>& columns, size_t pixel_bytes, uint8_t* out) {
  const size_t size = kPixelBytes == 0 ? pixel_bytes : kPixelBytes;
  for (const int32_t x : columns) {
    std::memcpy(out, row + x * size, size);
    out += size;
  }
}

auto PickerFor(size_t pixel_bytes) {
  switch (pixel_bytes) {
    case 1:
      return PickPixels<1>;
    case 3:
      return PickPixels<3>;
    case 4:
      return PickPixels<4>;
    case 12:
      return PickPixels<12>;
    default:
      return PickPixels<0>;
  }
}

void Nearest(const Pixels& source, const Sampling& rows, const Sampling& columns, Output& output) {
  const std::vector<int32_t>& xs = columns.sources;
  const bool in_order = std::adjacent_find(xs.begin(), xs.end(), [](auto a, auto b) { return b != a + 1; }) == xs.end();
  const size_t pixel_bytes = source.pixel_bytes();
  const auto pick = PickerFor(pixel_bytes);
  std::vector<uint8_t> picked(in_order ? 0 : xs.size() * pixel_bytes);
  for (const int32_t y : rows.sources) {
    if (!in_order) pick(source.Row(y), xs, pixel_bytes, picked.data());
    output.Add(in_order ? source.Row(y) : picked.data());
  }
}

// Zero stands for any number of channels.
template <size_t kChannels>
void InterpolateAcross(const float* row, const Sampling& columns, size_t any_channels, float* __restrict out) {
  const size_t channels = kChannels == 0 ? any_channels : kChannels;
  const int32_t* source = columns.sources.data();
  for (const float weight : columns.weights) {
    for (size_t channel = 0; channel < channels; channel += kLanes) {
      const Lanes left = Load(row + source[0] * channels + channel);
      const Lanes right = Load(row + source[1] * channels + channel);
      Store(left + (right - left) * weight, out + channel);
    }
    source += 2;
    out += channels;
  }
}

template <typename T>
void InterpolateDown(const T* top, const T* bottom, float weight, size_t count, float* __restrict out) {
  for (size_t i = 0; i < count; ++i) out[i] = top[i] + (bottom[i] - top[i]) * weight;
}

// Down first, where whole rows fill the vectors, so that the slower step across runs only once for each output row.
template <typename Rows>
void Bilinear(Rows input, const Sampling& rows, const Sampling& columns, Output& output) {
  const size_t channels = input.source.channels;
  const size_t count = input.source.width * channels;
  std::vector<float> blend = FloatRow(count);
  std::vector<float> result = FloatRow(output.count());
  for (size_t i = 0; i < rows.weights.size(); ++i) {
    const auto* top = input.Get(rows.sources[2 * i], 0);
    const auto* bottom = input.Get(rows.sources[2 * i + 1], 1);
    RunVectorised([&] {
      InterpolateDown(top, bottom, rows.weights[i], count, blend.data());
      if (channels == 3) return InterpolateAcross<3>(blend.data(), columns, channels, result.data());
      InterpolateAcross<0>(blend.data(), columns, channels, result.data());
    });
    output.Add(result.data());
  }
}

void BilinearOfRgb(const BilinearRgb& plan, const Pixels& source, const Sampling& rows, ValueChain& chain,
                   Output& output) {
  const std::optional<Affine> scaling = chain.AsScaling();
  std::vector<float> result(scaling ? 0 : output.count());
  for (size_t i = 0; i < rows.weights.size(); ++i) {
    float* target = scaling ? reinterpret_cast<float*>(output.TakeRow()) : result.data();
    plan.Run(source.Row(rows.sources[2 * i]), source.Row(rows.sources[2 * i + 1]), rows.weights[i],
             scaling.value_or(Affine{1, 0}), target);
    if (!scaling) output.Add(target);
  }
}

// Adds kTaps weighted rows to `sum`, or to zero if they are the first.
template <size_t kTaps, bool kFirst, typename T>
void AddWeighted(std::array<const T*, kTapsAtOnce> rows, std::array<float, kTapsAtOnce> weights, size_t count,
                 float* __restrict sum) {
  for (size_t i = 0; i < count; ++i) {
    float value = kFirst ? 0 : sum[i];
    for (size_t tap = 0; tap < kTaps; ++tap) value += weights[tap] * rows[tap][i];
    sum[i] = value;
  }
}

template <bool kFirst, typename T>
void AddWeighted(size_t taps, const std::array<const T*, kTapsAtOnce>& rows,
                 const std::array<float, kTapsAtOnce>& weights, size_t count, float* sum) {
  RunWidest([&] {
    if (taps == 1) AddWeighted<1, kFirst>(rows, weights, count, sum);
    if (taps == 2) AddWeighted<2, kFirst>(rows, weights, count, sum);
    if (taps == 3) AddWeighted<3, kFirst>(rows, weights, count, sum);
    if (taps == 4) AddWeighted<4, kFirst>(rows, weights, count, sum);
  });
}

template <typename Rows>
void SumDown(Rows& input, const Sampling& rows, size_t y, float* sum) {
  const size_t count = input.source.width * input.source.channels;
  const size_t end = (y + 1) * rows.taps;
  for (size_t tap = y * rows.taps, added = 0; tap < end;) {
    std::array<decltype(input.Get(0, 0)), kTapsAtOnce> sources{};
    std::array<float, kTapsAtOnce> weights{};
    size_t taps = 0;
    for (; tap < end && taps < kTapsAtOnce; ++tap) {
      if (rows.weights[tap] == 0) continue;
      sources[taps] = input.Get(rows.sources[tap], taps);
      weights[taps++] = rows.weights[tap];
    }
    if (added == 0) {
      AddWeighted<true>(taps, sources, weights, count, sum);
    } else {
      AddWeighted<false>(taps, sources, weights, count, sum);
    }
    added += taps;
  }
}

// The rows share each tap's place and weight, and their sums do not wait for each other. Zero stands for any number.
template <size_t kTaps, size_t kChannels>
void SumAcross(const float* rows, size_t stride, const Sampling& columns, size_t any_channels, float* __restrict out,
               size_t out_stride) {
  const size_t taps = kTaps == 0 ? columns.taps : kTaps;
  const size_t channels = kChannels == 0 ? any_channels : kChannels;
  const int32_t* source = columns.sources.data();
  const float* weight = columns.weights.data();
  for (const float* end = weight + columns.weights.size(); weight < end; source += taps, weight += taps) {
    for (size_t channel = 0; channel < channels; channel += kLanes) {
      std::array<Lanes, kRowsAtOnce> sums{};
      for (size_t tap = 0; tap < taps; ++tap) {
        const float* pixel = rows + source[tap] * channels + channel;
        for (size_t row = 0; row < kRowsAtOnce; ++row) sums[row] += Load(pixel + row * stride) * weight[tap];
      }
      for (size_t row = 0; row < kRowsAtOnce; ++row) Store(sums[row], out + row * out_stride + channel);
    }
    out += channels;
  }
}

template <typename Rows>
void Antialias(Rows input, const Sampling& rows, const Sampling& columns, Output& output) {
  const size_t channels = input.source.channels;
  const size_t stride = input.source.width * channels + kLanes;
  const size_t out_stride = output.count() + kLanes;
  std::vector<float> sums(kRowsAtOnce * stride);
  std::vector<float> results(kRowsAtOnce * out_stride);
  const size_t height = rows.sources.size() / rows.taps;
  for (size_t first = 0; first < height; first += kRowsAtOnce) {
    const size_t count = std::min(kRowsAtOnce, height - first);
    for (size_t row = 0; row < count; ++row) SumDown(input, rows, first + row, &sums[row * stride]);
    RunVectorised([&] {
      const size_t taps = channels == 3 ? columns.taps : 0;
      if (taps == 3) return SumAcross<3, 3>(sums.data(), stride, columns, channels, results.data(), out_stride);
      if (taps == 4) return SumAcross<4, 3>(sums.data(), stride, columns, channels, results.data(), out_stride);
      SumAcross<0, 0>(sums.data(), stride, columns, channels, results.data(), out_stride);
    });
    for (size_t row = 0; row < count; ++row) output.Add(&results[row * out_stride]);
  }
}

void AntialiasToBytes(const Pixels& source, const Sampling& rows, const Sampling& columns, Output& output) {
  const size_t height = rows.sources.size() / rows.taps;
  const auto add = [&](const Pixels& done) {
    for (int64_t y = 0; y < done.height; ++y) output.Add(done.Row(y));
  };
  if (std::max(rows.taps, columns.taps) <= AntialiasBytes::kMaxTaps) {
    AntialiasBytes resize(source, rows, columns);
    for (size_t first = 0; first < height; first += AntialiasBytes::kStripRows) add(resize.Strip(first));
    return;
  }
  ValueChain rounding(DType::kFloat32, {{DType::kFloat32, Affine{1, 0.5}, {}, {}}, {DType::kUint8, {}, {}, {}}}, 1);
  const Pixels rounded = Pixels::Allocate(height, output.count() / source.channels, source.channels, DType::kUint8);
  Output into(columns, source.channels, rounding, rounded.MutableRow(0));
  Antialias(ByteRows{source}, rows, columns, into);
  add(rounded);
}

}  // namespace

void Resample(const Pixels& source, const Sampling& rows, const Sampling& columns, Filter filter, ValueChain& chain,
              uint8_t* out) {
  Output output(columns, source.channels, chain, out);
  const auto interpolate = [&](auto input) {
    if (filter == Filter::kBilinear) return Bilinear(input, rows, columns, output);
    Antialias(input, rows, columns, output);
  };
  if (filter == Filter::kNearest) return Nearest(source, rows, columns, output);
  if (filter == Filter::kAntialiasBytes) return AntialiasToBytes(source, rows, columns, output);
  if (const auto plan = filter == Filter::kBilinear ? BilinearRgb::For(source, columns) : std::nullopt) {
    return BilinearOfRgb(*plan, source, rows, chain, output);
  }
  if (source.dtype == DType::kUint8) return interpolate(ByteRows{source});
  interpolate(FloatRows{source});
}

}  // namespace tensorfeed
