#include "kernels/augment.h"

#include <algorithm>
#include <cmath>
#include <cstring>
#include <utility>
#include <vector>

#include "common/error.h"
#include "kernels/colour.h"
#include "kernels/spatial.h"
#include "kernels/vectorised.h"

namespace tensorfeed {
namespace {

enum class Adjustment {
  kBrightness,
  kContrast,
  kSaturation,
  kHue,
  kSharpness,
  kPosterize,
  kSolarize,
  kAutoContrast,
  kEqualize,
  kGrey,
  kWarpNearest,
  kWarpBilinear,
  kBlur,
  kPad,
  kErase,
  kEraseWithNoise,
};

constexpr double kMaxFactor = 1000;
constexpr double kMaxSide = 1 << 30;

void Require(bool sound) {
  if (!sound) throw Error(Code::kInvalidArgument, "An augmentation does not fit its image");
}

// Some of a program, which is read from the front.
class Numbers {
 public:
  Numbers(const double* first, size_t count) : next_(first), left_(count) {}

  bool empty() const { return left_ == 0; }

  double Take(double least, double most) {
    Require(left_ > 0 && *next_ >= least && *next_ <= most);
    --left_;
    return *next_++;
  }

  int64_t TakeInteger(double least, double most) { return static_cast<int64_t>(Take(least, most)); }
  float TakeFactor() { return static_cast<float>(Take(0, kMaxFactor)); }

  // A count, and then so many.
  Numbers TakeList() {
    const auto count = static_cast<size_t>(TakeInteger(0, static_cast<double>(left_) - 1));
    left_ -= count;
    return {std::exchange(next_, next_ + count), count};
  }

  std::vector<float> TakeWeights() {
    std::vector<float> weights;
    for (Numbers list = TakeList(); !list.empty();) weights.push_back(static_cast<float>(list.Take(0, 1)));
    Require(weights.size() % 2 == 1);
    return weights;
  }

  // The rest: a value for each channel.
  Buffer TakePixel(const Pixels& image) {
    Require(left_ == image.channels);
    Buffer pixel = BufferPool::Global().Allocate(image.pixel_bytes());
    Convert({DType::kFloat64, image.dtype, std::nullopt}, next_, pixel.data(), std::exchange(left_, 0));
    return pixel;
  }

 private:
  const double* next_;
  size_t left_;
};

// Gives each adjustment its result's memory: the caller's for the last, and otherwise some that stays in the cache.
class Target {
 public:
  Target(const Pixels& image, uint8_t* out, size_t out_bytes) : result_(image), out_(out), out_bytes_(out_bytes) {}

  uint8_t* Take(int64_t height, int64_t width, size_t channels) {
    size_t stride = 0;
    size_t bytes = 0;
    Require(!__builtin_mul_overflow(width, channels * InfoOf(result_.dtype).width, &stride) &&
            !__builtin_mul_overflow(height, stride, &bytes) && (out_ == nullptr || bytes == out_bytes_));
    result_ = out_ != nullptr ? Pixels{out_, height, width, channels, result_.dtype, stride, {}}
                              : Pixels::Allocate(height, width, channels, result_.dtype);
    return result_.MutableRow(0);
  }

  uint8_t* Take() { return Take(result_.height, result_.width, result_.channels); }
  const Pixels& result() const { return result_; }

 private:
  Pixels result_;
  uint8_t* out_;
  size_t out_bytes_;
};

void AdjustColour(Adjustment adjustment, const Pixels& image, Numbers args, Target& target, VectorLevel level) {
  Require(image.dtype == DType::kUint8 && (image.channels == 1 || image.channels == 3));
  switch (adjustment) {
    case Adjustment::kBrightness:
      return colour::Brightness(image, args.TakeFactor(), target.Take(), level);
    case Adjustment::kContrast:
      return colour::Contrast(image, args.TakeFactor(), target.Take(), level);
    case Adjustment::kSaturation:
      return colour::Saturation(image, args.TakeFactor(), target.Take(), level);
    case Adjustment::kHue:
      return colour::Hue(image, static_cast<float>(args.Take(-0.5, 0.5)), target.Take(), level);
    case Adjustment::kSharpness:
      return colour::Sharpness(image, args.TakeFactor(), target.Take(), level);
    case Adjustment::kPosterize:
      return colour::Posterize(image, static_cast<int>(args.Take(0, 8)), target.Take(), level);
    case Adjustment::kSolarize:
      return colour::Solarize(image, static_cast<int>(std::ceil(args.Take(0, 256))), target.Take(), level);
    case Adjustment::kAutoContrast:
      return colour::AutoContrast(image, target.Take(), level);
    case Adjustment::kEqualize:
      return colour::Equalize(image, target.Take());
    default:
      const size_t channels = args.Take(1, 3) == 1 ? 1 : 3;
      return colour::Grey(image, channels, target.Take(image.height, image.width, channels), level);
  }
}

void Erase(bool with_noise, const Pixels& image, Numbers args, Target& target) {
  Rectangle part;
  part.top = args.TakeInteger(0, static_cast<double>(image.height));
  part.left = args.TakeInteger(0, static_cast<double>(image.width));
  part.height = args.TakeInteger(0, static_cast<double>(image.height - part.top));
  part.width = args.TakeInteger(0, static_cast<double>(image.width - part.left));
  uint8_t* out = target.Take();
  if (out != image.data) std::memcpy(out, image.data, image.height * image.row_stride);
  if (with_noise) return spatial::FillWithNoise(target.result().Part(part), args.TakeInteger(0, 0x1p53));
  spatial::Fill(target.result().Part(part), args.TakePixel(image).data());
}

void Pad(const Pixels& image, Numbers args, Target& target) {
  const auto border = static_cast<spatial::Border>(args.TakeInteger(0, 3));
  Rectangle padded;
  padded.left = -args.TakeInteger(0, kMaxSide);
  padded.top = -args.TakeInteger(0, kMaxSide);
  padded.width = image.width - padded.left + args.TakeInteger(0, kMaxSide);
  padded.height = image.height - padded.top + args.TakeInteger(0, kMaxSide);
  spatial::Pad(image, padded, border, args.TakePixel(image).data(),
               target.Take(padded.height, padded.width, image.channels));
}

void Adjust(Adjustment adjustment, const Pixels& image, Numbers args, Target& target, VectorLevel level) {
  if (adjustment <= Adjustment::kGrey) return AdjustColour(adjustment, image, args, target, level);
  if (adjustment == Adjustment::kPad) return Pad(image, args, target);
  if (adjustment == Adjustment::kErase) return Erase(false, image, args, target);
  Require(adjustment == Adjustment::kWarpNearest || image.dtype == DType::kUint8 || image.dtype == DType::kFloat32);
  if (adjustment == Adjustment::kEraseWithNoise) return Erase(true, image, args, target);
  if (adjustment == Adjustment::kBlur) {
    const std::vector<float> down = args.TakeWeights();
    return spatial::Blur(image, down, args.TakeWeights(), target.Take(), level);
  }
  spatial::Matrix matrix{};
  for (double& entry : matrix) entry = args.Take(-1e100, 1e100);
  const Buffer fill = args.TakePixel(image);
  if (adjustment == Adjustment::kWarpBilinear)
    return spatial::WarpBilinear(image, matrix, fill.data(), target.Take(), level);
  spatial::WarpNearest(image, matrix, fill.data(), target.Take(), level);
}

}  // namespace

void Augment(const Pixels& image, const double* program, size_t length, uint8_t* out, size_t out_bytes,
             VectorLevel level) {
  Pixels current = image;
  if (length == 0 && out != image.data) {
    std::memcpy(Target(image, out, out_bytes).Take(), image.data, out_bytes);
  }
  for (Numbers rest(program, length); !rest.empty();) {
    Require(std::min(current.height, current.width) > 0 &&
            static_cast<double>(std::max(current.height, current.width)) <= kMaxSide);
    const auto adjustment = static_cast<Adjustment>(rest.TakeInteger(0, static_cast<int>(Adjustment::kEraseWithNoise)));
    const Numbers args = rest.TakeList();
    const bool in_place = out == image.data;
    Require(!in_place || adjustment >= Adjustment::kErase);
    Target target(current, rest.empty() || in_place ? out : nullptr, out_bytes);
    Adjust(adjustment, current, args, target, level);
    current = target.result();
  }
}

void Mix(float* own, const float* other, size_t count, double share) {
  RunVectorised([=] {
    const auto mine = static_cast<float>(share);
    const auto rest = static_cast<float>(1 - share);
    std::transform(own, own + count, other, own, [=](float a, float b) { return b * rest + a * mine; });
  });
}

}  // namespace tensorfeed
