#include "kernels/colour.h"

#include <algorithm>
#include <array>
#include <cstring>
#include <numeric>
#include <vector>

#include "kernels/vectorised.h"

namespace tensorfeed::colour {
namespace {

constexpr size_t kRgb = 3;
constexpr size_t kLevels = 256;
// Pixels that are taken apart into planes at a time, so that the arithmetic runs on whole vectors.
constexpr size_t kPiece = 512;

using Plane = std::array<uint8_t, kPiece>;
using Tables = std::array<std::array<uint8_t, kLevels>, kRgb>;

struct Rgb {
  float red;
  float green;
  float blue;
};

size_t PixelsIn(const Pixels& image) { return image.height * image.width; }
size_t ValuesIn(const Pixels& image) { return PixelsIn(image) * image.channels; }
void Copy(const Pixels& image, uint8_t* out) { std::memcpy(out, image.data, ValuesIn(image)); }

// Factors are bounded, so the value fits an int.
uint8_t ToByte(float value) { return static_cast<uint8_t>(std::min(std::max(static_cast<int>(value), 0), 255)); }
float Luma(Rgb pixel) { return ToByte(pixel.red * 0.2989F + pixel.green * 0.587F + pixel.blue * 0.114F); }

template <typename Change>
void EachValue(const uint8_t* __restrict in, size_t count, Change change, uint8_t* __restrict out) {
  for (size_t i = 0; i < count; ++i) out[i] = change(in[i]);
}

template <typename Change>
void ChangeValues(const Pixels& image, Change change, uint8_t* out, VectorLevel level) {
  RunVectorised([&] { EachValue(image.data, ValuesIn(image), change, out); }, level);
}

struct Planes {
  Plane red;
  Plane green;
  Plane blue;

  void Read(const uint8_t* __restrict in, size_t count) {
    for (size_t i = 0; i < count; ++i) {
      red[i] = in[kRgb * i];
      green[i] = in[kRgb * i + 1];
      blue[i] = in[kRgb * i + 2];
    }
  }

  void Write(size_t count, uint8_t* __restrict out) const {
    for (size_t i = 0; i < count; ++i) {
      out[kRgb * i] = red[i];
      out[kRgb * i + 1] = green[i];
      out[kRgb * i + 2] = blue[i];
    }
  }

  Rgb At(size_t i) const {
    return {static_cast<float>(red[i]), static_cast<float>(green[i]), static_cast<float>(blue[i])};
  }
};

// Calls `visit(planes, first, count)` for each piece of an RGB image.
template <typename Visit>
void EachPiece(const Pixels& image, VectorLevel level, const Visit& visit) {
  RunVectorised(
      [&] {
        Planes planes;
        for (size_t first = 0; first < PixelsIn(image); first += kPiece) {
          const size_t count = std::min(kPiece, PixelsIn(image) - first);
          planes.Read(image.data + kRgb * first, count);
          visit(planes, first, count);
        }
      },
      level);
}

// A grey image has no colour to change.
template <typename Change>
void ChangePixels(const Pixels& image, Change change, uint8_t* out, VectorLevel level) {
  if (image.channels == 1) return Copy(image, out);
  EachPiece(image, level, [change, out](Planes& planes, size_t first, size_t count) {
    const Change own = change;
    for (size_t i = 0; i < count; ++i) {
      const Rgb changed = own(planes.At(i));
      planes.red[i] = ToByte(changed.red);
      planes.green[i] = ToByte(changed.green);
      planes.blue[i] = ToByte(changed.blue);
    }
    planes.Write(count, out + kRgb * first);
  });
}

void LookUp(const Pixels& image, const Tables& tables, uint8_t* out) {
  if (image.channels == 1)
    return EachValue(
        image.data, ValuesIn(image), [&](uint8_t value) { return tables[0][value]; }, out);
  const uint8_t* in = image.data;
  for (size_t i = 0, count = ValuesIn(image); i < count; i += kRgb) {
    for (size_t channel = 0; channel < kRgb; ++channel) out[i + channel] = tables[channel][in[i + channel]];
  }
}

// `value` is from 0 to below twice `period`.
int Wrapped(int value, int period) { return value - (value >= period ? period : 0); }

void SharpenRow(const uint8_t* __restrict row, size_t stride, size_t channels, float blur_share,
                uint8_t* __restrict out) {
  const uint8_t* above = row - stride;
  const uint8_t* below = row + stride;
  for (size_t i = channels; i < stride - channels; ++i) {
    const auto across = [&](const uint8_t* line) { return line[i - channels] + line[i] + line[i + channels]; };
    const int sum = across(above) + across(row) + across(below) + 4 * row[i];
    // The sum over 13, rounded.
    const int blurred = ((sum + 6) * 5042) >> 16;
    out[i] = ToByte(static_cast<float>(row[i]) + static_cast<float>(blurred - row[i]) * blur_share);
  }
}

}  // namespace

void Brightness(const Pixels& image, float factor, uint8_t* out, VectorLevel level) {
  ChangeValues(
      image, [factor](float value) { return ToByte(value * factor); }, out, level);
}

void Contrast(const Pixels& image, float factor, uint8_t* out, VectorLevel level) {
  uint64_t sum = 0;
  if (image.channels == 1) {
    sum = std::accumulate(image.data, image.data + ValuesIn(image), sum);
  } else {
    EachPiece(image, level, [&sum](const Planes& planes, size_t /*first*/, size_t count) {
      int part = 0;
      for (size_t i = 0; i < count; ++i) part += static_cast<int>(Luma(planes.At(i)));
      sum += part;
    });
  }
  const auto rest = static_cast<float>(static_cast<double>(sum) / static_cast<double>(PixelsIn(image))) * (1 - factor);
  ChangeValues(
      image, [factor, rest](float value) { return ToByte(value * factor + rest); }, out, level);
}

void Saturation(const Pixels& image, float factor, uint8_t* out, VectorLevel level) {
  const auto blend = [factor](Rgb pixel) {
    const float rest = Luma(pixel) * (1 - factor);
    return Rgb{pixel.red * factor + rest, pixel.green * factor + rest, pixel.blue * factor + rest};
  };
  ChangePixels(image, blend, out, level);
}

// A turn keeps each pixel's largest and smallest value. With the hue counted in units of their difference, it needs no
// division.
void Hue(const Pixels& image, float turns, uint8_t* out, VectorLevel level) {
  constexpr int kOne = 1 << 16;
  const int shift = static_cast<int>(6 * kOne * (turns < 0 ? turns + 1 : turns));
  const auto turn = [shift](Rgb pixel) {
    const auto red = static_cast<int>(pixel.red);
    const auto green = static_cast<int>(pixel.green);
    const auto blue = static_cast<int>(pixel.blue);
    const int most = std::max(red, std::max(green, blue));
    const int range = most - std::min(red, std::min(green, blue));
    const int off_red = most == green ? 2 * range + blue - red : 4 * range + red - green;
    const int sixth = range * kOne;
    const int hue = Wrapped((most == red ? 6 * range + green - blue : off_red) * kOne, 6 * sixth);
    const int turned = Wrapped(hue + range * shift, 6 * sixth);
    const auto channel = [=](int start) {
      const int place = Wrapped(turned + start * sixth, 6 * sixth);
      const int drop = std::max(0, std::min(sixth, std::min(place, 4 * sixth - place)));
      // torchvision's way back from floats, in which 1 is just short of 256.
      return static_cast<float>(most * kOne - drop) * (255.999F / 255 / kOne);
    };
    return Rgb{channel(5), channel(3), channel(1)};
  };
  ChangePixels(image, turn, out, level);
}

void Sharpness(const Pixels& image, float factor, uint8_t* out, VectorLevel level) {
  // The border stays as it is.
  Copy(image, out);
  const auto sharpen = [&] {
    for (int64_t y = 1; y + 1 < image.height; ++y) {
      SharpenRow(image.Row(y), image.row_stride, image.channels, 1 - factor, out + y * image.row_stride);
    }
  };
  RunVectorised(sharpen, level);
}

void Posterize(const Pixels& image, int bits, uint8_t* out, VectorLevel level) {
  const auto mask = static_cast<uint8_t>(0xFF00 >> bits);
  ChangeValues(
      image, [mask](uint8_t value) { return static_cast<uint8_t>(value & mask); }, out, level);
}

void Solarize(const Pixels& image, int threshold, uint8_t* out, VectorLevel level) {
  if (threshold > 255) return Copy(image, out);
  const auto invert = [least = static_cast<uint8_t>(threshold)](uint8_t value) {
    return static_cast<uint8_t>(value >= least ? 255 - value : value);
  };
  ChangeValues(image, invert, out, level);
}

void AutoContrast(const Pixels& image, uint8_t* out, VectorLevel level) {
  // By column first, where whole rows fill the vectors.
  std::vector<uint8_t> lows(image.row_stride, 255);
  std::vector<uint8_t> highs(image.row_stride, 0);
  const auto scan = [&, low = lows.data(), high = highs.data(), stride = image.row_stride] {
    for (int64_t y = 0; y < image.height; ++y) {
      const uint8_t* row = image.Row(y);
      std::transform(row, row + stride, low, low, [](uint8_t a, uint8_t b) { return std::min(a, b); });
      std::transform(row, row + stride, high, high, [](uint8_t a, uint8_t b) { return std::max(a, b); });
    }
  };
  RunVectorised(scan, level);
  Tables tables{};
  for (size_t channel = 0; channel < image.channels; ++channel) {
    int low = 255;
    int high = 0;
    for (size_t i = channel; i < lows.size(); i += image.channels) {
      low = std::min<int>(low, lows[i]);
      high = std::max<int>(high, highs[i]);
    }
    const float step = static_cast<float>(high - low) * (1.0F / 255);
    for (int value = low; value <= high; ++value) {
      tables[channel][value] = high == low ? value : ToByte(static_cast<float>(value - low) / step);
    }
  }
  LookUp(image, tables, out);
}

void Equalize(const Pixels& image, uint8_t* out) {
  std::array<std::array<size_t, kLevels>, kRgb> counts{};
  const uint8_t* in = image.data;
  const size_t values = ValuesIn(image);
  if (image.channels == 1) {
    for (size_t i = 0; i < values; ++i) ++counts[0][in[i]];
  } else {
    for (size_t i = 0; i < values; i += kRgb) {
      for (size_t channel = 0; channel < kRgb; ++channel) ++counts[channel][in[i + channel]];
    }
  }
  Tables tables{};
  for (size_t channel = 0; channel < image.channels; ++channel) {
    const auto& own = counts[channel];
    const size_t brightest = *std::find_if(own.rbegin(), own.rend(), [](size_t count) { return count > 0; });
    const size_t step = (PixelsIn(image) - brightest) / 255;
    size_t darker = 0;
    for (size_t value = 0; value < kLevels; darker += own[value++]) {
      tables[channel][value] = step == 0 ? value : std::min<size_t>(255, (darker + step / 2) / step);
    }
  }
  LookUp(image, tables, out);
}

void Grey(const Pixels& image, size_t channels, uint8_t* out, VectorLevel level) {
  if (channels == image.channels) {
    return ChangePixels(
        image,
        [](Rgb pixel) {
          return Rgb{Luma(pixel), Luma(pixel), Luma(pixel)};
        },
        out, level);
  }
  if (channels == kRgb) {
    for (size_t i = 0; i < PixelsIn(image); ++i) std::fill_n(out + kRgb * i, kRgb, image.data[i]);
    return;
  }
  EachPiece(image, level, [out](Planes& planes, size_t first, size_t count) {
    for (size_t i = 0; i < count; ++i) planes.red[i] = ToByte(Luma(planes.At(i)));
    std::memcpy(out + first, planes.red.data(), count);
  });
}

}  // namespace tensorfeed::colour
