#include <algorithm>

#include "addon/buffers.h"
#include "addon/context.h"
#include "addon/parts.h"
#include "addon/values.h"
#include "codec/codec.h"
#include "formats/columns.h"
#include "formats/tfrecord.h"
#include "formats/unpacker.h"
#include "kernels/look_up.h"

namespace tensorfeed::addon {
namespace {

using Napi::CallbackInfo;
using UnpackerSlot = std::unique_ptr<Unpacker>;

Napi::Value RecordLength(const CallbackInfo& info) {
  const auto length = tfrecord::DataLength(SpanOf(info[0]));
  return Napi::Number::New(info.Env(), length ? static_cast<double>(*length) : -1);
}

Napi::Value FindRecord(const CallbackInfo& info) {
  const auto at = tfrecord::FindHeader(SpanOf(info[0]));
  return ToNumber(info.Env(), at ? static_cast<int64_t>(*at) : -1);
}

Napi::Value RecordEnds(const CallbackInfo& info) {
  const std::vector<size_t> ends = tfrecord::RecordEnds(SpanOf(info[0]), IntegerOf(info[1]));
  auto result = Napi::Float64Array::New(info.Env(), ends.size());
  std::transform(ends.begin(), ends.end(), result.Data(), [](size_t end) { return static_cast<double>(end); });
  return result.As<Napi::Value>();
}

Napi::Value CheckRecords(const CallbackInfo& info) {
  const std::vector<Span> records = PartsOf(info[0], info[1], info[2]);
  auto verdicts = Napi::Uint8Array::New(info.Env(), records.size());
  std::transform(records.begin(), records.end(), verdicts.Data(),
                 [](Span record) { return static_cast<uint8_t>(tfrecord::Check(record)); });
  return verdicts.As<Napi::Value>();
}

Napi::Value Discard(const CallbackInfo& info) {
  info[0].As<Napi::ArrayBuffer>().Detach();
  return {};
}

Napi::Value WriteRecord(const CallbackInfo& info) {
  const Span data = SpanOf(info[0]);
  auto out = info[1].As<Napi::Uint8Array>();
  if (out.ByteLength() < data.size + tfrecord::kOverheadBytes) throw Error(Code::kInternal, "A record has no room");
  tfrecord::Write(data, out.Data());
  return {};
}

UnpackerSlot& SlotOf(const CallbackInfo& info) { return *info[0].As<Napi::External<UnpackerSlot>>().Data(); }

Napi::Value OpenUnpacker(const CallbackInfo& info) {
  auto slot = std::make_unique<UnpackerSlot>(Unpacker::For(StringOf(info[0])));
  return Napi::External<UnpackerSlot>::New(info.Env(), slot.release(), [](Napi::Env, UnpackerSlot* collected) {
    std::default_delete<UnpackerSlot>()(collected);
  });
}

Napi::Value Unpack(const CallbackInfo& info) {
  const UnpackerSlot& unpacker = SlotOf(info);
  if (!unpacker) throw Error(Code::kFailedPrecondition, "The handle is closed");
  auto out = info[2].As<Napi::Uint8Array>();
  const auto [consumed, produced, whole] = unpacker->Unpack(SpanOf(info[1]), out.Data(), out.ByteLength());
  auto progress = Napi::Object::New(info.Env());
  progress.Set("consumed", consumed);
  progress.Set("produced", produced);
  progress.Set("whole", whole);
  return progress;
}

Napi::Value CloseUnpacker(const CallbackInfo& info) {
  SlotOf(info).reset();
  return {};
}

uint8_t* Writable(Span bytes) { return const_cast<uint8_t*>(bytes.data); }

Napi::Value DecompressInto(const CallbackInfo& info) {
  const Span packed = SpanOf(info[1]);
  const Span out = SpanOf(info[2]);
  return Napi::Boolean::New(info.Env(), StringOf(info[0]) == "lz4Frame"
                                            ? columns::DecompressLz4Frame(packed, Writable(out), out.size)
                                            : Decompress(CodecOf(info[0]), packed, Writable(out), out.size));
}

Napi::Value DecodeHybrid(const CallbackInfo& info) {
  const Span input = SpanOf(info[0]);
  const int bit_width = info[1].IsNumber() ? info[1].As<Napi::Number>().Int32Value() : -1;
  const Span out = SpanOf(info[2]);
  if (info[2].As<Napi::TypedArray>().TypedArrayType() != napi_uint32_array) {
    return ToNumber(info.Env(), columns::DecodeHybrid(input, bit_width, Writable(out), out.size));
  }
  auto* numbers = reinterpret_cast<uint32_t*>(Writable(out));
  columns::DecodeHybrid(input, bit_width, numbers, out.size / sizeof(uint32_t));
  return {};
}

Napi::Value LookUp(const CallbackInfo& info) {
  const Span indices = SpanOf(info[2]);
  const DType to = DTypeOf(info[3]);
  const Span out = SpanOf(info[4]);
  const size_t count = indices.size / sizeof(uint32_t);
  if (out.size != count * InfoOf(to).width) throw Error(Code::kInternal, "A kernel's output has the wrong size");
  tensorfeed::LookUp(SpanOf(info[0]), DTypeOf(info[1]), reinterpret_cast<const uint32_t*>(indices.data), count, to,
                     Writable(out));
  return {};
}

}  // namespace

void ExportFormats(Napi::Object exports) {
  Export(exports, "recordLength", RecordLength);
  Export(exports, "findRecord", FindRecord);
  Export(exports, "recordEnds", RecordEnds);
  Export(exports, "checkRecords", CheckRecords);
  Export(exports, "discard", Discard);
  Export(exports, "writeRecord", WriteRecord);
  Export(exports, "openUnpacker", OpenUnpacker);
  Export(exports, "unpack", Unpack);
  Export(exports, "closeUnpacker", CloseUnpacker);
  Export(exports, "decompress", DecompressInto);
  Export(exports, "decodeHybrid", DecodeHybrid);
  Export(exports, "lookUp", LookUp);
}

}  // namespace tensorfeed::addon
