#include "kernels/image_transform.h"

#include <algorithm>
#include <cstring>

#include "common/error.h"
#include "kernels/resample.h"

namespace tensorfeed {
namespace {

// `whole` gives the image's size and form, and `read_part` its pixels.
template <typename ReadPart>
Pixels ReadPadded(const Pixels& whole, const ReadPart& read_part, const Rectangle& wanted) {
  Rectangle inside{std::max<int64_t>(wanted.top, 0), std::max<int64_t>(wanted.left, 0), 0, 0};
  inside.height = std::min(wanted.top + wanted.height, whole.height) - inside.top;
  inside.width = std::min(wanted.left + wanted.width, whole.width) - inside.left;
  if (inside.height == wanted.height && inside.width == wanted.width) return read_part(wanted);

  Pixels padded = Pixels::Allocate(wanted.height, wanted.width, whole.channels, whole.dtype);
  std::memset(padded.MutableRow(0), 0, padded.memory.size);
  if (inside.height <= 0 || inside.width <= 0) return padded;
  const Pixels part = read_part(inside);
  const Pixels place = padded.Part({inside.top - wanted.top, inside.left - wanted.left, inside.height, inside.width});
  for (int64_t y = 0; y < inside.height; ++y) {
    std::memcpy(place.MutableRow(y), part.Row(y), inside.width * part.pixel_bytes());
  }
  return padded;
}

}  // namespace

template <typename ReadPart>
void ImageTransform::Run(const Pixels& whole, const ReadPart& read_part, const ImagePlan& plan, uint8_t* out,
                         size_t out_bytes) {
  if (filter_ == Filter::kAntialiasBytes && whole.dtype != DType::kUint8) {
    throw Error(Code::kInvalidArgument, "Only uint8 is resized in fixed point");
  }
  const DType dtype = filter_ == Filter::kNearest || filter_ == Filter::kAntialiasBytes ? whole.dtype : DType::kFloat32;
  if (!chain_ || chain_->from() != dtype || chain_channels_ != whole.channels) {
    chain_.emplace(dtype, steps_, whole.channels);
    chain_channels_ = whole.channels;
  }
  size_t bytes = whole.channels * InfoOf(chain_->to()).width;
  if (__builtin_mul_overflow(bytes, plan.rows.after.length, &bytes) ||
      __builtin_mul_overflow(bytes, plan.columns.after.length, &bytes) || bytes != out_bytes || bytes == 0) {
    throw Error(Code::kInvalidArgument, "A kernel's output has the wrong size");
  }
  const Sampling rows = SamplingOf(plan.rows, filter_);
  const Sampling columns = SamplingOf(plan.columns, filter_);
  const Pixels source = ReadPadded(whole, read_part, {rows.first, columns.first, rows.length, columns.length});
  Resample(source, rows, columns, filter_, *chain_, out);
}

void ImageTransform::Run(ImageFile& file, const ImagePlan& plan, uint8_t* out, size_t out_bytes) {
  const Pixels whole{nullptr, file.height(), file.width(), file.channels(), file.dtype(), 0, {}};
  const auto decode = [&](const Rectangle& part) { return file.Decode(part); };
  Run(whole, decode, plan, out, out_bytes);
}

void ImageTransform::Run(const Pixels& image, const ImagePlan& plan, uint8_t* out, size_t out_bytes) {
  const auto view = [&](const Rectangle& part) { return image.Part(part); };
  Run(image, view, plan, out, out_bytes);
}

}  // namespace tensorfeed
