#pragma once

#include <memory>
#include <optional>
#include <string>

#include "rpc/call.h"

namespace tensorfeed {

// Certificates and the key are PEM. An empty `ca` means the system's, and an empty `server_name` the address's host.
struct ClientTls {
  std::string ca;
  std::string cert;
  std::string key;
  std::string server_name;
};

struct CallOptions {
  std::string address;  // host:port
  std::string method;   // /package.Service/Method
  int liveness_timeout_ms = 6000;
  Incoming incoming = Incoming::kMessages;
  size_t window_bytes = size_t{1} << 20;
  // TensorFlow's servers hang up on a client that pings, and send an element of any size as one message.
  bool to_tensorflow = false;
  std::optional<std::string> token = std::nullopt;
  std::optional<ClientTls> tls = std::nullopt;
  // Whether a server on this machine may pass the arrays of its frames through shared memory.
  bool offers_arena = true;
  // Whether a server on loopback must be this user's or root's. If not, the call is UNAUTHENTICATED and sends nothing.
  bool same_user_only = false;
};

// Opens calls, which share one connection to each address. A call to a dead address fails at once, as UNAVAILABLE.
std::shared_ptr<Call> OpenCall(CallOptions options);

}  // namespace tensorfeed
