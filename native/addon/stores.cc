#include <cstring>
#include <limits>
#include <utility>
#include <vector>

#include "addon/buffers.h"
#include "addon/context.h"
#include "addon/values.h"
#include "formats/zstd_frame.h"
#include "store/frame_file.h"
#include "store/select_rows.h"
#include "store/shared_values.h"

namespace tensorfeed::addon {
namespace {

using Napi::CallbackInfo;

KeyValueStore& StoreOf(const CallbackInfo& info) { return Lookup(Context::Of(info.Env()).stores, info[0]); }

Napi::Value Share(const CallbackInfo& info) {
  const size_t limit = info[3].IsNumber() ? IntegerOf(info[3]) : std::numeric_limits<size_t>::max();
  return Napi::Boolean::New(info.Env(),
                            SharedValues::Global().Put(StringOf(info[0]), StringOf(info[1]), FromJs(info[2]), limit));
}

Napi::Value FindShared(const CallbackInfo& info) {
  const auto value = SharedValues::Global().Find(StringOf(info[0]), StringOf(info[1]));
  return value ? ToJs(info.Env(), *value) : info.Env().Undefined();
}

Napi::Value SelectShared(const CallbackInfo& info) {
  const auto table = SharedValues::Global().Find(StringOf(info[0]), StringOf(info[1]));
  if (!table) return info.Env().Undefined();
  const Span pairs = SpanOf(info[2]);
  std::vector<RowRange> ranges(pairs.size / sizeof(RowRange));
  if (!ranges.empty()) std::memcpy(ranges.data(), pairs.data, ranges.size() * sizeof(RowRange));
  return SizedHandleOf(info.Env(), SelectRows(*table, ranges));
}

Napi::Value DropShared(const CallbackInfo& info) {
  SharedValues::Global().Drop(StringOf(info[0]));
  return {};
}

Napi::Value Save(const CallbackInfo& info) {
  SaveFrame(StringOf(info[0]), FromJs(info[1]), CodecOf(info[2]));
  return {};
}

Napi::Value Load(const CallbackInfo& info) { return ToJs(info.Env(), LoadFrame(StringOf(info[0]))); }

Napi::Value OpenStore(const CallbackInfo& info) {
  const auto mode = StringOf(info[1]) == "owned" ? KeyValueStore::Mode::kOwned : KeyValueStore::Mode::kShared;
  const int64_t id = NextId();
  Context::Of(info.Env()).stores.emplace(id, std::make_unique<KeyValueStore>(StringOf(info[0]), mode));
  return ToNumber(info.Env(), id);
}

Napi::Value ReadStore(const CallbackInfo& info) {
  const std::optional<Buffer> value = StoreOf(info).Get(StringOf(info[1]));
  return value ? ToUint8Array(info.Env(), *value) : info.Env().Undefined();
}

Napi::Value ListStore(const CallbackInfo& info) {
  auto entries = Napi::Array::New(info.Env());
  StoreOf(info).ForEach([&](const std::string& key, Span value) {
    auto entry = Napi::Object::New(info.Env());
    entry.Set("key", key);
    entry.Set("value", ToUint8Array(info.Env(), BufferPool::Global().Copy(value)));
    entries.Set(entries.Length(), entry);
  });
  return entries;
}

Napi::Value WriteStore(const CallbackInfo& info) {
  const auto list = info[1].As<Napi::Array>();
  std::vector<KeyValueStore::Change> changes;
  for (uint32_t i = 0; i < list.Length(); ++i) {
    const auto change = list.Get(i).As<Napi::Object>();
    const Napi::Value value = change.Get("value");
    changes.push_back({StringOf(change.Get("key")), value.IsUndefined() ? std::nullopt : std::optional(SpanOf(value)),
                       change.Get("ifAbsent").ToBoolean()});
  }
  StoreOf(info).Write(changes);
  return {};
}

Napi::Value CloseStore(const CallbackInfo& info) {
  Context::Of(info.Env()).stores.erase(IntegerOf(info[0]));
  return {};
}

template <std::vector<uint8_t> (*Transform)(Span)>
Napi::Value TransformBytes(const CallbackInfo& info) {
  const std::vector<uint8_t> bytes = Transform(SpanOf(info[0]));
  return {info.Env(), Napi::Buffer<uint8_t>::Copy(info.Env(), bytes.data(), bytes.size())};
}

}  // namespace

void ExportStores(Napi::Object exports) {
  Export(exports, "share", Share);
  Export(exports, "findShared", FindShared);
  Export(exports, "selectShared", SelectShared);
  Export(exports, "dropShared", DropShared);
  Export(exports, "saveFrame", Save);
  Export(exports, "loadFrame", Load);
  Export(exports, "openStore", OpenStore);
  Export(exports, "readStore", ReadStore);
  Export(exports, "listStore", ListStore);
  Export(exports, "writeStore", WriteStore);
  Export(exports, "closeStore", CloseStore);
  Export(exports, "packZstd", TransformBytes<PackZstd>);
  Export(exports, "unpackZstd", TransformBytes<UnpackZstd>);
}

}  // namespace tensorfeed::addon
