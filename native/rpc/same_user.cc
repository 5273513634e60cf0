#include "rpc/same_user.h"

#include "rpc/socket_owners.h"

namespace tensorfeed {
namespace {

constexpr const char* kGiveCredentials =
    "Give the service a token (the option \"token\", --token-file, TENSORFEED_TOKEN) or mutual TLS (--tls-client-ca), "
    "or let everyone in "
    "with the option \"insecure\" (--insecure)";

std::string User(uid_t id) { return "user " + std::to_string(id); }

}  // namespace

void RequireKnownOwners() {
  if (const std::optional<std::string>& obstacle = SocketOwners::Global().obstacle()) {
    throw Error(Code::kFailedPrecondition,
                "A server with no credentials lets in only its own user, and cannot tell who calls here: " + *obstacle +
                    ". " + kGiveCredentials);
  }
}

std::optional<std::string> WhyCallerIsRefused(int socket, const SocketAddress& peer) {
  const std::optional<uid_t> caller = SocketOwners::Global().OfPeer(socket, peer);
  if (caller == geteuid()) return std::nullopt;
  return "This tensorfeed server has no credentials, so it lets in only its own " + User(geteuid()) + ", and " +
         (caller ? "the caller is " + User(*caller) : "the caller's socket is not one of this machine's") + ". " +
         kGiveCredentials + ". TensorFlow's client sends no token, and then needs --allow-tensorflow-readers";
}

bool IsOwnUser(int socket) {
  sockaddr_storage peer{};
  socklen_t size = sizeof peer;
  if (getpeername(socket, reinterpret_cast<sockaddr*>(&peer), &size) != 0) return false;
  return !WhyCallerIsRefused(socket, SocketAddress::Of(peer));
}

std::optional<Status> WhyServerIsRefused(const std::optional<SocketAddress>& server) try {
  const std::optional<SocketAddress> address = server ? server->Loopback() : std::nullopt;
  // Where owners are unknown, only servers with credentials or "insecure" start.
  if (!address || SocketOwners::Global().obstacle()) return std::nullopt;
  const std::optional<uid_t> owner = SocketOwners::Global().OfListener(*address);
  // It is not tried, as anyone could take the port meanwhile.
  if (!owner) return Status{Code::kUnavailable, "Connection refused"};
  if (*owner == geteuid() || *owner == 0) return std::nullopt;
  return Status{Code::kUnauthenticated,
                "The server on port " + std::to_string(address->port) + " of this machine belongs to " + User(*owner) +
                    ", and this is " + User(geteuid()) +
                    ", so it was not called. If it is the right one, give its token (--token-file, TENSORFEED_TOKEN) "
                    "or, if it has none, set TENSORFEED_INSECURE=1"};
} catch (const Error& failure) {
  return Status{failure.code(), failure.what()};
}

}  // namespace tensorfeed
