#pragma once

#include <napi.h>

#include <cstdint>
#include <functional>
#include <memory>
#include <unordered_map>
#include <unordered_set>
#include <vector>

#include "common/error.h"
#include "rpc/server.h"
#include "store/key_value_store.h"

namespace tensorfeed::addon {

class Mailbox;

// What the addon keeps for one JavaScript thread. What the thread left open is closed when it ends.
struct Context {
  Napi::FunctionReference ndarray_class;
  Napi::FunctionReference make_error;
  std::shared_ptr<Mailbox> mailbox;
  std::unordered_set<int64_t> owned_calls;
  std::unordered_map<int64_t, std::unique_ptr<Server>> servers;
  std::unordered_map<int64_t, std::unique_ptr<KeyValueStore>> stores;

  static Context& Of(Napi::Env env) { return *env.GetInstanceData<Context>(); }
};

// Unique in the process.
int64_t NextId();

// A callback, for any native thread, that hands `token` to this thread's JavaScript.
std::function<void()> Waker(Napi::Env env, int64_t token);

// Adds a function whose C++ exceptions become FeedErrors.
void Export(Napi::Object exports, const char* name, Napi::Value (*function)(const Napi::CallbackInfo&));

inline int64_t IntegerOf(Napi::Value value) { return value.As<Napi::Number>().Int64Value(); }
inline std::string StringOf(Napi::Value value) { return value.As<Napi::String>().Utf8Value(); }
inline Napi::Number ToNumber(Napi::Env env, int64_t number) {
  return Napi::Number::New(env, static_cast<double>(number));
}

template <typename Read>
auto VectorOf(Napi::Value value, const Read& read) {
  const auto list = value.As<Napi::Array>();
  const uint32_t length = list.Length();
  std::vector<decltype(read(value))> items;
  items.reserve(length);
  for (uint32_t i = 0; i < length; ++i) items.push_back(read(list.Get(i)));
  return items;
}

template <typename T>
T& Lookup(const std::unordered_map<int64_t, std::unique_ptr<T>>& table, Napi::Value id) {
  const auto entry = table.find(IntegerOf(id));
  if (entry == table.end()) throw Error(Code::kFailedPrecondition, "The handle is closed");
  return *entry->second;
}

void ExportAugmentations(Napi::Object exports);
void ExportContext(Napi::Object exports);
void ExportElements(Napi::Object exports);
void ExportFormats(Napi::Object exports);
void ExportJson(Napi::Object exports);
void ExportKernels(Napi::Object exports);
void ExportProcess(Napi::Object exports);
void ExportRpc(Napi::Object exports);
void ExportStores(Napi::Object exports);
void ExportTables(Napi::Object exports);

// Cancels a call that has not ended, and forgets its id.
void CloseCall(int64_t id);

}  // namespace tensorfeed::addon
