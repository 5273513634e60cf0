#include "addon/context.h"

#include <atomic>
#include <mutex>
#include <utility>
#include <vector>

namespace tensorfeed::addon {

// Carries tokens from native threads to one JavaScript thread, many to a wake-up. It never keeps the thread alive.
class Mailbox {
 public:
  void Open(Napi::Env env, const Napi::Function& deliver) {
    napi_threadsafe_function function = nullptr;
    const napi_status status = napi_create_threadsafe_function(
        env, deliver, nullptr, Napi::String::New(env, "tensorfeed"), 0, 1, nullptr, nullptr, this, Deliver, &function);
    NAPI_THROW_IF_FAILED_VOID(env, status);
    napi_unref_threadsafe_function(env, function);
    function_ = function;
  }

  void Post(int64_t token) {
    const std::lock_guard lock(mutex_);
    if (function_ == nullptr) return;
    tokens_.push_back(token);
    if (tokens_.size() == 1) napi_call_threadsafe_function(function_, nullptr, napi_tsfn_nonblocking);
  }

  void Close() {
    const std::lock_guard lock(mutex_);
    function_ = nullptr;
  }

 private:
  // Plain N-API: while a thread is being terminated every call fails, and an exception here would end the process.
  static void Deliver(napi_env env, napi_value deliver, void* self, void* /*data*/) {
    if (env == nullptr) return;
    auto& mailbox = *static_cast<Mailbox*>(self);
    std::vector<int64_t> tokens;
    {
      const std::lock_guard lock(mailbox.mutex_);
      tokens.swap(mailbox.tokens_);
    }
    napi_value list = nullptr;
    if (napi_create_array_with_length(env, tokens.size(), &list) != napi_ok) return;
    for (uint32_t i = 0; i < tokens.size(); ++i) {
      napi_value token = nullptr;
      if (napi_create_int64(env, tokens[i], &token) != napi_ok) return;
      if (napi_set_element(env, list, i, token) != napi_ok) return;
    }
    napi_call_function(env, list, deliver, 1, &list, nullptr);
  }

  std::mutex mutex_;
  napi_threadsafe_function function_ = nullptr;
  std::vector<int64_t> tokens_;
};

namespace {

Napi::Value Initialize(const Napi::CallbackInfo& info) {
  Context& context = Context::Of(info.Env());
  if (context.mailbox) throw Error(Code::kFailedPrecondition, "The addon is already initialized on this thread");
  context.make_error = Napi::Persistent(info[0].As<Napi::Function>());
  context.mailbox = std::make_shared<Mailbox>();
  context.mailbox->Open(info.Env(), info[1].As<Napi::Function>());
  // Hooks run last first, so this one runs before Node destroys the mailbox's function.
  info.Env().AddCleanupHook([&context] {
    context.mailbox->Close();
    for (const int64_t id : context.owned_calls) CloseCall(id);
    context.servers.clear();
    context.stores.clear();
  });
  return info.Env().Undefined();
}

}  // namespace

int64_t NextId() {
  static std::atomic<int64_t> last{0};
  return ++last;
}

std::function<void()> Waker(Napi::Env env, int64_t token) {
  return [mailbox = Context::Of(env).mailbox, token] { mailbox->Post(token); };
}

void Export(Napi::Object exports, const char* name, Napi::Value (*function)(const Napi::CallbackInfo&)) {
  const auto guarded = [function](const Napi::CallbackInfo& info) -> Napi::Value {
    try {
      return function(info);
    } catch (const Napi::Error&) {
      throw;
    } catch (const std::exception& failure) {
      const Napi::Env env = info.Env();
      const Napi::Value error = Context::Of(env).make_error.Call(
          {ToNumber(env, static_cast<int>(CodeOf(failure))), Napi::String::New(env, failure.what())});
      napi_throw(env, error);
      return {};
    }
  };
  exports.Set(name, Napi::Function::New(exports.Env(), guarded, name));
}

void ExportContext(Napi::Object exports) { Export(exports, "initialize", Initialize); }

}  // namespace tensorfeed::addon
