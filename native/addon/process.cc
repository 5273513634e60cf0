#include <malloc.h>

#include <cerrno>
#include <cstdlib>
#include <system_error>

#include "addon/context.h"
#include "addon/values.h"
#include "rpc/same_user.h"

namespace tensorfeed::addon {
namespace {

// Off the main thread, process.env is a copy that native libraries do not see.
Napi::Value SetDefaultEnv(const Napi::CallbackInfo& info) {
  // NOLINTNEXTLINE(concurrency-mt-unsafe): there is no other way to set it, and process.env does the same.
  if (setenv(StringOf(info[0]).c_str(), StringOf(info[1]).c_str(), 0) != 0) {
    throw std::system_error(errno, std::generic_category(), "setenv");
  }
  return {};
}

// glibc keeps freed memory for each thread that there has been.
Napi::Value TrimMemory(const Napi::CallbackInfo& /*info*/) {
#ifdef __GLIBC__
  malloc_trim(0);
#endif
  return {};
}

Napi::Value IsFromOwnUser(const Napi::CallbackInfo& info) {
  return Napi::Boolean::New(info.Env(), IsOwnUser(static_cast<int>(IntegerOf(info[0]))));
}

}  // namespace

void ExportProcess(Napi::Object exports) {
  Export(exports, "isOwnUser", IsFromOwnUser);
  Export(exports, "setDefaultEnv", SetDefaultEnv);
  Export(exports, "trimMemory", TrimMemory);
}

}  // namespace tensorfeed::addon
