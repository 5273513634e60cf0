#include "kernels/sampling.h"

#include <algorithm>
#include <cmath>

#include "common/error.h"

namespace tensorfeed {
namespace {

constexpr int64_t kMaxLength = int64_t{1} << 30;

// These give positions in `before`.

void SampleNearest(const AxisPlan& plan, Sampling& sampling) {
  const int64_t size = plan.before.length;
  const float scale = static_cast<float>(size) / static_cast<float>(plan.resized);
  sampling.taps = 1;
  for (int64_t i = 0; i < plan.after.length; ++i) {
    const int64_t at = plan.after.At(i);
    const int64_t source = size == plan.resized ? at : static_cast<int64_t>((static_cast<float>(at) + 0.5F) * scale);
    sampling.sources.push_back(std::min(source, size - 1));
  }
}

void SampleBilinear(const AxisPlan& plan, Sampling& sampling) {
  const int64_t size = plan.before.length;
  const float scale = static_cast<float>(size) / static_cast<float>(plan.resized);
  sampling.taps = 2;
  for (int64_t i = 0; i < plan.after.length; ++i) {
    const float centre = (static_cast<float>(plan.after.At(i)) + 0.5F) * scale - 0.5F;
    const float lower = std::floor(centre);
    sampling.sources.push_back(std::clamp<int64_t>(static_cast<int64_t>(lower), 0, size - 1));
    sampling.sources.push_back(std::clamp<int64_t>(static_cast<int64_t>(std::ceil(centre)), 0, size - 1));
    sampling.weights.push_back(centre - lower);
  }
}

// A triangle, as wide as two output pixels when shrinking and two input pixels otherwise.
void SampleTriangle(const AxisPlan& plan, Sampling& sampling) {
  const int64_t size = plan.before.length;
  const float scale = 1 / (static_cast<float>(plan.resized) / static_cast<float>(size));
  const float radius = std::max(scale, 1.0F);
  sampling.taps = std::min<int64_t>(static_cast<int64_t>(2 * radius) + 1, size);
  sampling.sources.resize(plan.after.length * sampling.taps);
  sampling.weights.resize(sampling.sources.size());
  int32_t* sources = sampling.sources.data();
  float* weights = sampling.weights.data();
  const auto taps = static_cast<int64_t>(sampling.taps);
  for (int64_t i = 0; i < plan.after.length; ++i, sources += taps, weights += taps) {
    const float centre = (static_cast<float>(plan.after.At(i)) + 0.5F) * scale;
    const int64_t first = std::clamp<int64_t>(static_cast<int64_t>(std::ceil(centre - radius - 0.5F)), 0, size - 1);
    const int64_t last = std::clamp<int64_t>(static_cast<int64_t>(centre + radius - 0.5F), first, size - 1);
    float total = 0;
    for (int64_t tap = 0; tap < taps; ++tap) {
      const int64_t source = first + tap;
      const float distance = std::abs((static_cast<float>(source) + 0.5F - centre) * (1 / radius));
      sources[tap] = static_cast<int32_t>(std::min(source, last));
      weights[tap] = source > last ? 0 : std::max(0.0F, 1 - distance);
      total += weights[tap];
    }
    // Only on an axis so long that float32 cannot tell its positions apart.
    if (total == 0) *weights = total = 1;
    std::for_each(weights, weights + taps, [total](float& weight) { weight *= 1 / total; });
  }
}

}  // namespace

Sampling SamplingOf(const AxisPlan& plan, Filter filter) {
  const auto& [before, resized, after] = plan;
  if (std::min({before.length, resized, after.length}) < 1 || std::max(before.length, resized) > kMaxLength ||
      before.start < -kMaxLength || before.start > kMaxLength || after.start < 0 ||
      after.length > resized - after.start) {
    throw Error(Code::kInvalidArgument, "A crop or a resize has a size that is out of range");
  }
  Sampling sampling;
  sampling.sources.reserve(2 * after.length);
  if (filter == Filter::kNearest) SampleNearest(plan, sampling);
  if (filter == Filter::kBilinear) SampleBilinear(plan, sampling);
  if (filter >= Filter::kAntialias) SampleTriangle(plan, sampling);

  const auto [least, most] = std::minmax_element(sampling.sources.begin(), sampling.sources.end());
  sampling.first = std::min(before.At(*least), before.At(*most));
  sampling.length = *most - *least + 1;
  for (int32_t& source : sampling.sources) source = static_cast<int32_t>(before.At(source) - sampling.first);
  return sampling;
}

}  // namespace tensorfeed
