#include "rpc/settings.h"

#include <absl/synchronization/mutex.h>
#include <grpc/grpc.h>
#include <grpc/support/log.h>

#include <algorithm>
#include <charconv>
#include <cstdlib>
#include <mutex>
#include <string_view>
#include <thread>

#include "common/error.h"

namespace tensorfeed {
namespace {

int PingIntervalMs(int liveness_timeout_ms) { return std::max(1, liveness_timeout_ms / 3); }

}  // namespace

int AnswerTimeoutMs(int liveness_timeout_ms) {
  return std::max(1, liveness_timeout_ms - PingIntervalMs(liveness_timeout_ms));
}

std::vector<std::pair<std::string, int>> ConnectionSettings(int liveness_timeout_ms) {
  return {
      {GRPC_ARG_KEEPALIVE_TIME_MS, PingIntervalMs(liveness_timeout_ms)},
      {GRPC_ARG_KEEPALIVE_TIMEOUT_MS, AnswerTimeoutMs(liveness_timeout_ms)},
      {GRPC_ARG_HTTP2_MAX_PINGS_WITHOUT_DATA, 0},
      {GRPC_ARG_HTTP2_MAX_PING_STRIKES, 0},
      // Large elements and constants travel in chunks, so this bounds control messages alone.
      {GRPC_ARG_MAX_RECEIVE_MESSAGE_LENGTH, 64 << 20},
      {GRPC_ARG_ENABLE_CHANNELZ, 0},
  };
}

unsigned NetworkThreads() {
  const char* setting = std::getenv("TENSORFEED_NETWORK_THREADS");  // NOLINT(concurrency-mt-unsafe)
  // Without cores to spare, threads only hand the sockets to each other.
  if (setting == nullptr || *setting == '\0') return std::clamp(std::thread::hardware_concurrency() / 2, 1U, 8U);
  const std::string_view text(setting);
  unsigned count = 0;
  const char* end = std::from_chars(text.data(), text.data() + text.size(), count).ptr;
  if (end == text.data() + text.size() && count >= 1 && count <= 64) return count;
  throw Error(Code::kInvalidArgument, "TENSORFEED_NETWORK_THREADS is '" + std::string(text) +
                                          "'. Set it to a whole number from 1 to 64, or unset it");
}

void PrepareTransport() {
  static std::once_flag once;
  std::call_once(once, [] {
    // Debian builds Abseil with its search for deadlocks, which takes one global lock inside every other.
    absl::SetMutexDeadlockDetectionMode(absl::OnDeadlockCycle::kIgnore);
    // Every failure that matters reaches the caller as a status; gRPC's own log would only repeat it.
    if (std::getenv("GRPC_VERBOSITY") == nullptr) {  // NOLINT(concurrency-mt-unsafe)
      gpr_set_log_function([](gpr_log_func_args* /*args*/) {});
    }
    // Never undone: gRPC cannot shut down safely while the process exits.
    grpc_init();
  });
}

}  // namespace tensorfeed
