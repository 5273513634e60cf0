#include "kernels/augment.h"

#include <cstring>

#include "addon/buffers.h"
#include "addon/context.h"
#include "addon/values.h"
#include "common/error.h"

// src/native/augment-types.ts describes the arguments.
namespace tensorfeed::addon {
namespace {

using Napi::CallbackInfo;

void RequireSize(bool fits) {
  if (!fits) throw Error(Code::kInvalidArgument, "A kernel's array has the wrong size");
}

Napi::Value AugmentImage(const CallbackInfo& info) {
  const Span in = SpanOf(info[0]);
  const DType dtype = DTypeOf(info[1]);
  const int64_t height = IntegerOf(info[2]);
  const int64_t width = IntegerOf(info[3]);
  const size_t value_bytes = InfoOf(dtype).width;
  RequireSize(height > 0 && width > 0 && value_bytes > 0);
  const size_t channels = in.size / height / width / value_bytes;
  const size_t stride = width * channels * value_bytes;
  RequireSize(channels > 0 && height * stride == in.size);
  const Span program = SpanOf(info[4]);
  const Span out = SpanOf(info[5]);
  Augment({in.data, height, width, channels, dtype, stride, {}}, reinterpret_cast<const double*>(program.data),
          program.size / sizeof(double), const_cast<uint8_t*>(out.data), out.size);
  return {};
}

Napi::Value MixValues(const CallbackInfo& info) {
  const Span own = SpanOf(info[0]);
  const Span other = SpanOf(info[1]);
  RequireSize(own.size == other.size);
  Mix(reinterpret_cast<float*>(const_cast<uint8_t*>(own.data)), reinterpret_cast<const float*>(other.data),
      own.size / sizeof(float), info[2].As<Napi::Number>().DoubleValue());
  return {};
}

Napi::Value CopyRows(const CallbackInfo& info) {
  const Span from = SpanOf(info[0]);
  const Span to = SpanOf(info[1]);
  const auto stride = static_cast<size_t>(IntegerOf(info[2]));
  const auto bytes = static_cast<size_t>(IntegerOf(info[3]));
  const auto rows = static_cast<size_t>(IntegerOf(info[4]));
  RequireSize(from.size == to.size && stride > 0 && bytes <= to.size && rows - 1 <= (to.size - bytes) / stride);
  for (size_t row = 0; row < rows; ++row)
    std::memcpy(const_cast<uint8_t*>(to.data) + row * stride, from.data + row * stride, bytes);
  return {};
}

}  // namespace

void ExportAugmentations(Napi::Object exports) {
  Export(exports, "augmentImage", AugmentImage);
  Export(exports, "copyRows", CopyRows);
  Export(exports, "mixValues", MixValues);
}

}  // namespace tensorfeed::addon
