#include "kernels/repack.h"

#include <algorithm>
#include <cstring>

namespace tensorfeed {
namespace {

template <typename T>
void RepackRow(const uint8_t* in, size_t in_channels, size_t count, T* out, size_t channels) {
  constexpr int kUnit = sizeof(T) == 1 ? 1 : 257;
  const bool grey = in_channels == 1;
  for (; count > 0; --count, in += in_channels, out += channels) {
    if (channels >= 3) {
      for (size_t channel = 0; channel < 3; ++channel) out[channel] = in[grey ? 0 : channel] * kUnit;
    } else {
      // The weights of JPEG's luma.
      out[0] = (grey ? in[0] : (19595 * in[0] + 38470 * in[1] + 7471 * in[2] + 32768) >> 16) * kUnit;
    }
    if (channels % 2 == 0) out[channels - 1] = (in_channels == 4 ? in[3] : 255) * kUnit;
  }
}

template <size_t kPixelBytes>
void LookUpRow(const uint8_t* indices, int64_t count, const uint8_t* table, size_t pixel_bytes, uint8_t* out) {
  const size_t size = kPixelBytes == 0 ? pixel_bytes : kPixelBytes;
  for (int64_t x = 0; x < count; ++x) std::memcpy(out + x * size, table + indices[x] * size, size);
}

}  // namespace

Pixels Repacked(const Pixels& pixels, size_t channels, DType dtype) {
  if (pixels.channels == channels && dtype == DType::kUint8) return pixels;
  Pixels packed = Pixels::Allocate(pixels.height, pixels.width, channels, dtype);
  for (int64_t y = 0; y < pixels.height; ++y) {
    uint8_t* out = packed.MutableRow(y);
    if (dtype == DType::kUint8) {
      RepackRow(pixels.Row(y), pixels.channels, pixels.width, out, channels);
    } else {
      RepackRow(pixels.Row(y), pixels.channels, pixels.width, reinterpret_cast<uint16_t*>(out), channels);
    }
  }
  return packed;
}

Pixels Coloured(const Pixels& indices, const Palette& palette, size_t channels, DType dtype) {
  const auto* colours = reinterpret_cast<const uint8_t*>(&palette.colours);
  const auto count = static_cast<int64_t>(palette.colours.size());
  const Pixels table = Repacked({colours, 1, count, 4, DType::kUint8, sizeof(palette.colours), {}}, channels, dtype);
  const size_t pixel = table.pixel_bytes();
  const auto look_up = pixel == 3 ? LookUpRow<3> : pixel == 4 ? LookUpRow<4> : pixel == 1 ? LookUpRow<1> : LookUpRow<0>;
  Pixels coloured = Pixels::Allocate(indices.height, indices.width, channels, dtype);
  for (int64_t y = 0; y < indices.height; ++y) {
    look_up(indices.Row(y), indices.width, table.data, pixel, coloured.MutableRow(y));
  }
  return coloured;
}

Pixels Widened(const Pixels& indices) {
  Pixels wide = Pixels::Allocate(indices.height, indices.width, 1, DType::kUint16);
  for (int64_t y = 0; y < indices.height; ++y) {
    std::copy_n(indices.Row(y), indices.width, reinterpret_cast<uint16_t*>(wide.MutableRow(y)));
  }
  return wide;
}

}  // namespace tensorfeed
