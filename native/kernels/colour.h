#pragma once

#include <cstdint>

#include "kernels/convert.h"
#include "kernels/pixels.h"

// Each takes uint8 pixels of one or three channels with no gaps between rows, and writes as many values to `out`, which
// lies apart from them. Results are truncated, as torchvision's are.
namespace tensorfeed::colour {

void Brightness(const Pixels& image, float factor, uint8_t* out, VectorLevel level);
void Contrast(const Pixels& image, float factor, uint8_t* out, VectorLevel level);
void Saturation(const Pixels& image, float factor, uint8_t* out, VectorLevel level);
// `turns` is from -0.5 to 0.5.
void Hue(const Pixels& image, float turns, uint8_t* out, VectorLevel level);
void Sharpness(const Pixels& image, float factor, uint8_t* out, VectorLevel level);
void Posterize(const Pixels& image, int bits, uint8_t* out, VectorLevel level);
void Solarize(const Pixels& image, int threshold, uint8_t* out, VectorLevel level);
void AutoContrast(const Pixels& image, uint8_t* out, VectorLevel level);
void Equalize(const Pixels& image, uint8_t* out);
// Writes one or three `channels` for each pixel.
void Grey(const Pixels& image, size_t channels, uint8_t* out, VectorLevel level);

}  // namespace tensorfeed::colour
