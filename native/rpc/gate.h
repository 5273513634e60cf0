#pragma once

#include <grpcpp/generic/async_generic_service.h>

#include <array>
#include <cstdint>
#include <limits>
#include <memory>
#include <mutex>
#include <string>
#include <unordered_map>
#include <unordered_set>
#include <variant>

#include "rpc/call.h"

namespace tensorfeed {

// Peers that plan a graph differently, or read a frame's keys differently, must not work together in silence.
inline constexpr const char* kProtocolHeader = "tensorfeed-protocol";
inline constexpr const char* kProtocol = "1";

inline constexpr const char* kTokenHeader = "authorization";
inline std::string TokenHeaderValue(const std::string& token) { return "Bearer " + token; }

// Whom a server answers. An empty string leaves that check out. Certificates and the key are PEM.
struct ServerSecurity {
  std::string token;
  std::string cert;
  std::string key;
  std::string client_ca;
  // These need no credentials.
  std::unordered_set<std::string> open_methods;
  size_t max_connections = std::numeric_limits<size_t>::max();
  // Only processes of this user may connect.
  bool same_user_only = false;
};

// Judges each call by its headers and its connection, before any of its messages is read.
class Gate {
 public:
  // Counts its call's connection for as long as it is held.
  using Pass = std::shared_ptr<void>;

  explicit Gate(const ServerSecurity& security);

  std::variant<Pass, Status> Admit(const grpc::GenericServerContext& context);

 private:
  using Digest = std::array<uint8_t, 32>;

  // The open calls of each connection.
  struct Census {
    std::mutex mutex;
    std::unordered_map<std::string, size_t> calls;
  };

  static Digest DigestOf(const char* data, size_t size);
  // Null if nothing is wrong with them.
  const char* FaultInCredentials(const grpc::GenericServerContext& context) const;
  std::variant<Pass, Status> Count(const std::shared_ptr<Census>& census, const std::string& peer) const;

  std::optional<Digest> token_;
  bool mutual_;
  std::unordered_set<std::string> open_methods_;
  size_t max_connections_;
  // Apart, so that callers without credentials cannot crowd out those with them.
  std::shared_ptr<Census> members_ = std::make_shared<Census>();
  std::shared_ptr<Census> guests_ = std::make_shared<Census>();
};

}  // namespace tensorfeed
