#pragma once

#include <cstddef>
#include <cstdint>

#include "kernels/convert.h"
#include "kernels/pixels.h"

namespace tensorfeed {

// Runs adjustments on an image with no gaps between its rows. `program` has, for each, its code, the number of its
// arguments, and those; src/native/augment-types.ts lists them. `out` may be the image itself only for erasing.
// Throws INVALID_ARGUMENT unless all of that fits together.
void Augment(const Pixels& image, const double* program, size_t length, uint8_t* out, size_t out_bytes,
             VectorLevel level = BestVectorLevel());

// own = share * own + (1 - share) * other. The two lie apart.
void Mix(float* own, const float* other, size_t count, double share);

}  // namespace tensorfeed
