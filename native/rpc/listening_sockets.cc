#include "rpc/listening_sockets.h"

#include <netdb.h>
#include <netinet/tcp.h>

#include <climits>
#include <memory>

#include "common/error.h"
#include "rpc/socket_address.h"

namespace tensorfeed {
namespace {

Descriptor Listen(const addrinfo& address, uint16_t port, int unacknowledged_ms) {
  Descriptor listening(socket(address.ai_family, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0));
  const auto set = [&](int level, int name, int value) {
    setsockopt(listening.get(), level, name, &value, sizeof value);
  };
  set(SOL_SOCKET, SO_REUSEADDR, 1);
  // Accepted sockets inherit these two.
  set(IPPROTO_TCP, TCP_NODELAY, 1);
  set(IPPROTO_TCP, TCP_USER_TIMEOUT, unacknowledged_ms);
  if (address.ai_family == AF_INET6) {
    set(IPPROTO_IPV6, IPV6_V6ONLY, 0);
    reinterpret_cast<sockaddr_in6*>(address.ai_addr)->sin6_port = htons(port);
  } else {
    reinterpret_cast<sockaddr_in*>(address.ai_addr)->sin_port = htons(port);
  }
  // The kernel cuts the backlog to its own limit.
  const bool listens = listening && bind(listening.get(), address.ai_addr, address.ai_addrlen) == 0 &&
                       listen(listening.get(), INT_MAX) == 0;
  return listens ? std::move(listening) : Descriptor();
}

std::vector<Descriptor> ListenOnHost(const std::string& host, uint16_t port, int unacknowledged_ms) {
  addrinfo hints{};
  hints.ai_socktype = SOCK_STREAM;
  addrinfo* found = nullptr;
  if (getaddrinfo(host.c_str(), nullptr, &hints, &found) != 0) return {};
  const std::unique_ptr<addrinfo, decltype(&freeaddrinfo)> addresses(found, freeaddrinfo);
  std::vector<Descriptor> sockets;
  for (const addrinfo* address = addresses.get(); address != nullptr; address = address->ai_next) {
    Descriptor listening = Listen(*address, port, unacknowledged_ms);
    if (!listening) continue;
    port = SocketAddress::OfLocalEnd(listening.get()).port;
    sockets.push_back(std::move(listening));
  }
  return sockets;
}

}  // namespace

std::vector<Descriptor> ListenOn(const std::string& address, int unacknowledged_ms) {
  const auto [host, port] = HostAndPort::Split(address);
  // Either wildcard means every interface: in both families, or in IPv4 on a machine that has no other.
  const bool everywhere = host == "0.0.0.0" || host == "::";
  std::vector<Descriptor> sockets = ListenOnHost(everywhere ? "::" : host, port, unacknowledged_ms);
  if (sockets.empty() && everywhere) sockets = ListenOnHost("0.0.0.0", port, unacknowledged_ms);
  if (sockets.empty()) throw Error(Code::kUnavailable, "Could not listen on " + address);
  return sockets;
}

}  // namespace tensorfeed
