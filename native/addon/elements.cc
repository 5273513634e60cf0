#include "addon/buffers.h"
#include "addon/context.h"
#include "addon/values.h"
#include "arena/arena.h"
#include "element/frame_decoder.h"
#include "element/frame_encoder.h"
#include "element/hash.h"

namespace tensorfeed::addon {
namespace {

using Napi::CallbackInfo;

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

Napi::Value Unpack(const CallbackInfo& info) { return OpenBlockHandle(info[0]); }

Napi::Value DropBlockHandle(const CallbackInfo& info) {
  TakeBlockHandle(info[0]);
  return {};
}

Napi::Value AdjustExternalMemory(const CallbackInfo& info) {
  return ToNumber(info.Env(), Napi::MemoryManagement::AdjustExternalMemory(info.Env(), IntegerOf(info[0])));
}

Napi::Value ArenaBytes(const CallbackInfo& info) {
  const arena::Arena* arena = arena::Arena::Global();
  return ToNumber(info.Env(), arena == nullptr ? 0 : static_cast<int64_t>(arena->stats().held_bytes));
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

}  // namespace

void ExportElements(Napi::Object exports) {
  Export(exports, "setArrayClass", SetArrayClass);
  Export(exports, "allocate", Allocate);
  Export(exports, "release", ReleaseBuffer);
  Export(exports, "openBlockHandle", Unpack);
  Export(exports, "dropBlockHandle", DropBlockHandle);
  Export(exports, "adjustExternalMemory", AdjustExternalMemory);
  Export(exports, "arenaBytes", ArenaBytes);
  Export(exports, "poolStats", PoolStats);
  Export(exports, "encodeFrame", Encode);
  Export(exports, "decodeFrame", Decode);
  Export(exports, "fingerprint", FingerprintOf);
}

}  // namespace tensorfeed::addon
