#include "addon/buffers.h"
#include "addon/context.h"
#include "addon/values.h"
#include "element/frame_decoder.h"
#include "element/frame_encoder.h"
#include "element/hash.h"
#include "kernels/convert.h"
#include "kernels/gather.h"

namespace tensorfeed::addon {
namespace {

using Napi::CallbackInfo;

uint8_t* OutputOf(Napi::Value typed_array, size_t bytes) {
  const Span span = SpanOf(typed_array);
  if (span.size != bytes) throw Error(Code::kInvalidArgument, "A kernel's output has the wrong size");
  return const_cast<uint8_t*>(span.data);
}

Napi::Value SetArrayClass(const CallbackInfo& info) {
  Context::Of(info.Env()).ndarray_class = Napi::Persistent(info[0].As<Napi::Function>());
  return {};
}

Napi::Value Allocate(const CallbackInfo& info) {
  return ToArrayBuffer(info.Env(), BufferPool::Global().Allocate(IntegerOf(info[0])));
}

Napi::Value ReleaseBuffer(const CallbackInfo& info) {
  Release(info[0]);
  return {};
}

Napi::Value PoolStats(const CallbackInfo& info) {
  const BufferPool::Stats stats = BufferPool::Global().stats();
  auto result = Napi::Object::New(info.Env());
  result.Set("liveBytes", stats.live_bytes);
  result.Set("idleBytes", stats.idle_bytes);
  return result;
}

Napi::Value Encode(const CallbackInfo& info) {
  return ToUint8Array(info.Env(), EncodeFrame(FromJs(info[0]), CodecOf(info[1])));
}

Napi::Value Decode(const CallbackInfo& info) { return ToJs(info.Env(), DecodeFrame(SpanOf(info[0]))); }

Napi::Value FingerprintOf(const CallbackInfo& info) {
  return Napi::String::New(info.Env(), Fingerprint(FromJs(info[0])));
}

Napi::Value Gather(const CallbackInfo& info) {
  const auto row_bytes = static_cast<size_t>(IntegerOf(info[1]));
  const Span positions = SpanOf(info[2]);
  const size_t count = positions.size / sizeof(double);
  GatherRows(SpanOf(info[0]), row_bytes, reinterpret_cast<const double*>(positions.data), count,
             OutputOf(info[3], count * row_bytes));
  return {};
}

Napi::Value ConvertValues(const CallbackInfo& info) {
  Conversion conversion{DTypeOf(info[1]), DTypeOf(info[3]), std::nullopt};
  if (info[4].IsNumber()) {
    conversion.affine = Affine{info[4].As<Napi::Number>().DoubleValue(), info[5].As<Napi::Number>().DoubleValue()};
  }
  const Span in = SpanOf(info[0]);
  const size_t count = in.size / std::max<size_t>(1, InfoOf(conversion.from).width);
  Convert(conversion, in.data, OutputOf(info[2], count * InfoOf(conversion.to).width), count);
  return {};
}

}  // namespace

void ExportElements(Napi::Object exports) {
  Export(exports, "setArrayClass", SetArrayClass);
  Export(exports, "allocate", Allocate);
  Export(exports, "release", ReleaseBuffer);
  Export(exports, "poolStats", PoolStats);
  Export(exports, "encodeFrame", Encode);
  Export(exports, "decodeFrame", Decode);
  Export(exports, "fingerprint", FingerprintOf);
  Export(exports, "gather", Gather);
  Export(exports, "convert", ConvertValues);
}

}  // namespace tensorfeed::addon
