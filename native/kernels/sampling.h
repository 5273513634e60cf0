#pragma once

#include <cstddef>
#include <cstdint>
#include <vector>

namespace tensorfeed {

// The numbers are those of src/native/kernel-types.ts. The last is kAntialias from uint8 to uint8.
enum class Filter : uint8_t { kNearest, kBilinear, kAntialias, kAntialiasBytes };

// Some consecutive positions, perhaps from last to first.
struct Window {
  int64_t start = 0;
  int64_t length = 0;
  bool mirrored = false;

  int64_t At(int64_t i) const { return start + (mirrored ? length - 1 - i : i); }
};

// What crops, flips and one resize do to an axis: `before` is resized to `resized`, of which `after` is kept.
struct AxisPlan {
  Window before;
  int64_t resized = 0;
  Window after;
};

// For each output position, the source positions that it is made of.
struct Sampling {
  // kNearest has one source for each output. kBilinear has two, and one weight, that of the second. kAntialias has
  // `taps` of each, of which the last weights may be zero.
  size_t taps = 0;
  std::vector<int32_t> sources;
  std::vector<float> weights;
  // The range of the sources, which count from `first`. It may reach outside the image.
  int64_t first = 0;
  int64_t length = 0;
};

// Pixel centres lie at halves, and the arithmetic is in float32, as in tf.image.resize.
Sampling SamplingOf(const AxisPlan& plan, Filter filter);

}  // namespace tensorfeed
