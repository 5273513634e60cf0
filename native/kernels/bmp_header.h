#pragma once

#include <array>

#include "common/span.h"
#include "kernels/repack.h"

namespace tensorfeed {

// Where a channel lies in a pixel of 16 bits or more.
struct BitField {
  int shift = 0;
  uint32_t most = 0;  // 0 where the pixel lacks the channel.
};

struct BmpHeader {
  int64_t height = 0;
  int64_t width = 0;
  bool top_down = false;
  uint32_t bits = 0;  // For each pixel: 1, 2, 4, 8, 16, 24 or 32.
  bool run_lengths = false;
  std::array<BitField, 4> fields;  // RGBA.
  Palette palette;
  Span pixels;  // To the end of the file, which may come too soon.

  bool indexed() const { return bits <= 8; }
};

// Reads the headers of Windows and OS/2, and the palette. Throws for what is damaged or of an unknown kind.
BmpHeader ReadBmpHeader(Span file);

}  // namespace tensorfeed
