#pragma once

#include <cstddef>
#include <optional>

#include "common/dtype.h"

namespace tensorfeed {

enum class VectorLevel { kBaseline, kAvx2, kAvx512 };

// The widest instructions that this processor has. Every level gives the same bits.
VectorLevel BestVectorLevel();

struct Affine {
  double factor = 1;
  double offset = 0;
};

struct Conversion {
  DType from = DType::kUint8;
  DType to = DType::kFloat32;
  std::optional<Affine> affine;  // Applied after the cast, in the same pass. `to` must then be float32 or float64.
};

// Casts `count` values. Floats become integers by truncation and saturate, with NaN as 0; integers wrap.
void Convert(const Conversion& conversion, const void* in, void* out, size_t count,
             VectorLevel level = BestVectorLevel());

}  // namespace tensorfeed
