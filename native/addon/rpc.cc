#include <mutex>
#include <utility>

#include "addon/buffers.h"
#include "addon/context.h"
#include "addon/values.h"
#include "interop/encode.h"
#include "rpc/client.h"

namespace tensorfeed::addon {
namespace {

using Napi::CallbackInfo;

// Calls go by id, so that the thread that accepted one can have another thread answer it.
class CallTable {
 public:
  static CallTable& Global() {
    static auto* table = new CallTable();
    return *table;
  }

  int64_t Add(std::shared_ptr<Call> call) {
    const int64_t id = NextId();
    const std::lock_guard lock(mutex_);
    calls_.emplace(id, std::move(call));
    return id;
  }

  std::shared_ptr<Call> Find(int64_t id) {
    const std::lock_guard lock(mutex_);
    const auto entry = calls_.find(id);
    return entry == calls_.end() ? nullptr : entry->second;
  }

  void Remove(int64_t id) {
    const std::lock_guard lock(mutex_);
    calls_.erase(id);
  }

 private:
  std::mutex mutex_;
  std::unordered_map<int64_t, std::shared_ptr<Call>> calls_;
};

// Empty once the call is closed, which its other users see as a cancellation.
std::shared_ptr<Call> CallOf(const CallbackInfo& info) { return CallTable::Global().Find(IntegerOf(info[0])); }

Napi::Number Own(Napi::Env env, std::shared_ptr<Call> call) {
  const int64_t id = CallTable::Global().Add(std::move(call));
  Context::Of(env).owned_calls.insert(id);
  return ToNumber(env, id);
}

Incoming IncomingOf(Napi::Value framed) {
  return framed.As<Napi::Boolean>().Value() ? Incoming::kFrames : Incoming::kMessages;
}

// Empty where the object lacks it.
std::string TextOf(const Napi::Object& object, const char* name) {
  const Napi::Value value = object.Get(name);
  return value.IsUndefined() ? "" : StringOf(value);
}

void ReadCredentials(const Napi::Object& credentials, CallOptions& options) {
  if (std::string token = TextOf(credentials, "token"); !token.empty()) options.token = std::move(token);
  options.same_user_only = credentials.Get("sameUserOnly").ToBoolean();
  if (credentials.Get("tls").IsUndefined()) return;
  const auto tls = credentials.Get("tls").As<Napi::Object>();
  options.tls = {TextOf(tls, "ca"), TextOf(tls, "cert"), TextOf(tls, "key"), TextOf(tls, "serverName")};
}

ServerSecurity SecurityOf(const Napi::Object& given) {
  ServerSecurity security{TextOf(given, "token"),
                          TextOf(given, "cert"),
                          TextOf(given, "key"),
                          TextOf(given, "clientCa"),
                          {},
                          static_cast<size_t>(IntegerOf(given.Get("maxConnections"))),
                          given.Get("sameUserOnly").ToBoolean()};
  const auto methods = given.Get("openMethods").As<Napi::Array>();
  for (uint32_t i = 0; i < methods.Length(); ++i) security.open_methods.insert(StringOf(methods.Get(i)));
  return security;
}

Napi::Value Open(const CallbackInfo& info) {
  CallOptions options{StringOf(info[0]),
                      StringOf(info[1]),
                      static_cast<int>(IntegerOf(info[2])),
                      IncomingOf(info[3]),
                      static_cast<size_t>(IntegerOf(info[4])),
                      info[5].As<Napi::Boolean>().Value()};
  if (options.to_tensorflow && options.incoming == Incoming::kFrames) options.incoming = Incoming::kTensors;
  ReadCredentials(info[6].As<Napi::Object>(), options);
  return Own(info.Env(), OpenCall(std::move(options)));
}

Napi::Value LimitFrames(const CallbackInfo& info) {
  if (const auto call = CallOf(info)) call->LimitFrames(IntegerOf(info[1]), StringOf(info[2]));
  return {};
}

Napi::Value Listen(const CallbackInfo& info) {
  if (const auto call = CallOf(info)) call->Listen(IncomingOf(info[1]), IntegerOf(info[2]));
  return {};
}

Napi::Value Receive(const CallbackInfo& info) {
  const auto call = CallOf(info);
  Call::Received received = call ? call->Receive() : Call::Received{std::nullopt, true};
  if (!received.message) return received.ended ? info.Env().Null() : info.Env().Undefined();
  if (const auto* bytes = std::get_if<Buffer>(&*received.message)) return ToUint8Array(info.Env(), *bytes);
  auto& value = std::get<Value>(*received.message);
  if (info[1].IsUndefined()) return ToJs(info.Env(), value);
  return ToJsWithHandle(info.Env(), std::move(value), info[1].As<Napi::Array>());
}

Napi::Value SendMessage(const CallbackInfo& info) {
  const auto call = CallOf(info);
  return Napi::Boolean::New(info.Env(), call && call->Send(ToBuffer(info[1])));
}

Napi::Value SendFrame(const CallbackInfo& info) {
  const auto call = CallOf(info);
  const auto codec = StringOf(info[2]) == "auto" ? std::nullopt : std::optional(CodecOf(info[2]));
  return Napi::Boolean::New(info.Env(), call && call->Send(FromJs(info[1]), codec));
}

Napi::Value SendTensors(const CallbackInfo& info) {
  Value arrays = FromJs(info[1]);
  std::vector<Array> components;
  for (Value& item : std::get<List>(arrays.content).items)
    components.push_back(std::move(std::get<Array>(item.content)));
  std::vector<Buffer> pieces = interop::EncodeResponse(components, info[2].As<Napi::Boolean>().Value());
  if (const auto call = CallOf(info)) call->SendPieces(std::move(pieces));
  return {};
}

Napi::Value Finish(const CallbackInfo& info) {
  if (const auto call = CallOf(info)) call->Finish({static_cast<Code>(IntegerOf(info[1])), StringOf(info[2])});
  return {};
}

Napi::Value Watch(const CallbackInfo& info) {
  auto wake = Waker(info.Env(), IntegerOf(info[2]));
  if (const auto call = CallOf(info)) {
    call->Watch(static_cast<Event>(IntegerOf(info[1])), std::move(wake));
  } else {
    wake();
  }
  return {};
}

Napi::Value StatusOf(const CallbackInfo& info) {
  const auto call = CallOf(info);
  const std::optional<Status> status = call ? call->status() : Status{Code::kCancelled, "The call was cancelled"};
  if (!status) return {};
  auto result = Napi::Object::New(info.Env());
  result.Set("code", static_cast<int>(status->code));
  result.Set("message", status->message);
  return result;
}

Napi::Value Close(const CallbackInfo& info) {
  Context::Of(info.Env()).owned_calls.erase(IntegerOf(info[0]));
  CloseCall(IntegerOf(info[0]));
  return {};
}

Napi::Value StartServer(const CallbackInfo& info) {
  auto server = std::make_unique<Server>(StringOf(info[0]), static_cast<int>(IntegerOf(info[1])),
                                         SecurityOf(info[2].As<Napi::Object>()));
  const int64_t id = NextId();
  auto result = Napi::Object::New(info.Env());
  result.Set("id", ToNumber(info.Env(), id));
  result.Set("port", server->port());
  Context::Of(info.Env()).servers.emplace(id, std::move(server));
  return result;
}

Napi::Value Accept(const CallbackInfo& info) {
  std::optional<AcceptedCall> accepted = Lookup(Context::Of(info.Env()).servers, info[0]).Accept();
  if (!accepted) return {};
  auto result = Napi::Object::New(info.Env());
  result.Set("id", Own(info.Env(), std::move(accepted->call)));
  result.Set("method", accepted->method);
  return result;
}

Napi::Value TakeTrouble(const CallbackInfo& info) {
  const std::optional<std::string> trouble = Lookup(Context::Of(info.Env()).servers, info[0]).TakeTrouble();
  return trouble ? Napi::String::New(info.Env(), *trouble) : Napi::Value();
}

Napi::Value WatchServer(const CallbackInfo& info) {
  Lookup(Context::Of(info.Env()).servers, info[0]).Watch(Waker(info.Env(), IntegerOf(info[1])));
  return {};
}

Napi::Value StopServer(const CallbackInfo& info) {
  auto& servers = Context::Of(info.Env()).servers;
  Lookup(servers, info[0]).Stop(std::chrono::milliseconds(IntegerOf(info[1])));
  servers.erase(IntegerOf(info[0]));
  return {};
}

}  // namespace

void CloseCall(int64_t id) {
  if (const auto call = CallTable::Global().Find(id)) call->Cancel();
  CallTable::Global().Remove(id);
}

void ExportRpc(Napi::Object exports) {
  Export(exports, "openCall", Open);
  Export(exports, "limitFrames", LimitFrames);
  Export(exports, "listen", Listen);
  Export(exports, "receive", Receive);
  Export(exports, "sendMessage", SendMessage);
  Export(exports, "sendFrame", SendFrame);
  Export(exports, "sendTensors", SendTensors);
  Export(exports, "finishCall", Finish);
  Export(exports, "watchCall", Watch);
  Export(exports, "callStatus", StatusOf);
  Export(exports, "closeCall", Close);
  Export(exports, "startServer", StartServer);
  Export(exports, "accept", Accept);
  Export(exports, "takeTrouble", TakeTrouble);
  Export(exports, "watchServer", WatchServer);
  Export(exports, "stopServer", StopServer);
}

}  // namespace tensorfeed::addon
