#include "addon/context.h"

namespace {

Napi::Object Init(Napi::Env env, Napi::Object exports) {
  using namespace tensorfeed::addon;  // NOLINT(google-build-using-namespace)
  env.SetInstanceData(std::make_unique<Context>().release());
  ExportContext(exports);
  ExportAugmentations(exports);
  ExportElements(exports);
  ExportFormats(exports);
  ExportJson(exports);
  ExportKernels(exports);
  ExportProcess(exports);
  ExportRpc(exports);
  ExportStores(exports);
  ExportTables(exports);
  return exports;
}

}  // namespace

NODE_API_MODULE(tensorfeed, Init)
