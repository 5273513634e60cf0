#pragma once

#include <cstddef>
#include <cstdint>
#include <vector>

#include "kernels/convert.h"
#include "kernels/pixels.h"
#include "kernels/sampling.h"

namespace tensorfeed {

// An antialiased resize from bytes to bytes, in fixed point. A value is at most 1 from the rounded result of float32.
// Every level of instructions gives the same bits.
class AntialiasBytes {
 public:
  static constexpr size_t kStripRows = 16;
  // Each tap loses up to 1/256 of a level, and all of both axes together must lose less than a half.
  static constexpr size_t kMaxTaps = 48;

  // As a Sampling, with weights in 65,536ths and without the taps that are zero for every output.
  struct Taps {
    explicit Taps(const Sampling& sampling);

    size_t count = 1;
    size_t outputs;
    std::vector<int32_t> sources;
    std::vector<uint16_t> weights;
  };

  // The source must outlive this. Neither sampling may have more than kMaxTaps.
  AntialiasBytes(const Pixels& source, const Sampling& rows, const Sampling& columns,
                 VectorLevel level = BestVectorLevel());

  // Makes up to kStripRows output rows, from row `first` on. They last until the next call.
  Pixels Strip(size_t first);

 private:
  const Pixels& source_;
  Taps rows_;
  Taps columns_;
  bool avx2_;
  size_t stride_;
  size_t out_stride_;
  // The strip after the step down, in 256ths of a level. Then the same with its rows in the lanes of a vector.
  std::vector<uint16_t> sums_;
  std::vector<uint16_t> turned_;
  std::vector<uint16_t> turned_results_;
  std::vector<uint8_t> results_;
};

}  // namespace tensorfeed
