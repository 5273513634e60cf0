#pragma once

#include <array>

#include "kernels/pixels.h"

namespace tensorfeed {

// From uint8 grey, RGB or RGBA to 1 to 4 channels of uint8 or uint16. Pixels that have that form are not copied.
Pixels Repacked(const Pixels& pixels, size_t channels, DType dtype);

// RGBA for every index. One that the file gives no colour is opaque black, as libpng has it.
struct Palette {
  using Colour = std::array<uint8_t, 4>;

  Palette() { colours.fill({0, 0, 0, 255}); }

  std::array<Colour, 256> colours{};
};

// The colours of uint8 indices, in the form that Repacked would give them.
Pixels Coloured(const Pixels& indices, const Palette& palette, size_t channels, DType dtype);

// One channel of uint8 as the same numbers in uint16.
Pixels Widened(const Pixels& indices);

}  // namespace tensorfeed
