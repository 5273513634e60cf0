#pragma once

#include <array>
#include <cstdint>
#include <vector>

#include "kernels/convert.h"
#include "kernels/pixels.h"

// Changes that move or mix an image's pixels. Its rows have no gaps between them, and `out` lies apart from it.
// A `fill` is the bytes of one pixel.
namespace tensorfeed::spatial {

// For each pixel (x, y) of the result, the source's is (m0 x + m1 y + m2, m3 x + m4 y + m5).
using Matrix = std::array<double, 6>;

void WarpNearest(const Pixels& image, const Matrix& matrix, const uint8_t* fill, uint8_t* out, VectorLevel level);

// These two take uint8 and float32.
void WarpBilinear(const Pixels& image, const Matrix& matrix, const uint8_t* fill, uint8_t* out, VectorLevel level);
// Each list of weights has an odd length. The image is mirrored at its edges.
void Blur(const Pixels& image, const std::vector<float>& down, const std::vector<float>& across, uint8_t* out,
          VectorLevel level);

enum class Border { kConstant, kEdge, kReflect, kSymmetric };

// `padded` is where the result lies, as seen from the image's corner. It holds all of the image.
void Pad(const Pixels& image, const Rectangle& padded, Border border, const uint8_t* fill, uint8_t* out);

// These two write to the image itself.
void Fill(const Pixels& image, const uint8_t* fill);
// uint8 gets any value alike, and float32 a standard normal one.
void FillWithNoise(const Pixels& image, uint64_t seed);

}  // namespace tensorfeed::spatial
