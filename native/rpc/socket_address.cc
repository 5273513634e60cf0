#include "rpc/socket_address.h"

#include <absl/strings/str_replace.h>
#include <arpa/inet.h>

#include <charconv>

namespace tensorfeed {

HostAndPort HostAndPort::Split(std::string_view text) {
  const size_t colon = text.rfind(':');
  std::string_view host = text.substr(0, colon);
  if (host.size() >= 2 && host.front() == '[') host = host.substr(1, host.size() - 2);
  HostAndPort parts{std::string(host)};
  if (colon != std::string_view::npos) std::from_chars(text.data() + colon + 1, text.data() + text.size(), parts.port);
  return parts;
}

SocketAddress SocketAddress::Of(const sockaddr_storage& address) {
  if (address.ss_family == AF_INET6) {
    const auto& v6 = reinterpret_cast<const sockaddr_in6&>(address);
    return {v6.sin6_addr, ntohs(v6.sin6_port)};
  }
  const auto& v4 = reinterpret_cast<const sockaddr_in&>(address);
  SocketAddress mapped{{}, ntohs(v4.sin_port)};
  mapped.ip.s6_addr32[2] = htonl(0xffff);
  mapped.ip.s6_addr32[3] = v4.sin_addr.s_addr;
  return mapped;
}

SocketAddress SocketAddress::OfLocalEnd(int socket) {
  sockaddr_storage address{};
  socklen_t size = sizeof address;
  getsockname(socket, reinterpret_cast<sockaddr*>(&address), &size);
  return Of(address);
}

std::optional<SocketAddress> SocketAddress::Parse(std::string_view text) {
  const auto [scoped, port] = HostAndPort::Split(text);
  const std::string host = scoped.substr(0, scoped.find('%'));
  const std::string v6 = host.find(':') == std::string::npos ? "::ffff:" + host : host;
  SocketAddress address{{}, port};
  return inet_pton(AF_INET6, v6.c_str(), &address.ip) == 1 ? std::optional(address) : std::nullopt;
}

std::optional<SocketAddress> SocketAddress::ParsePeer(const std::string& peer) {
  return Parse(absl::StrReplaceAll(peer.substr(peer.find(':') + 1), {{"%5B", "["}, {"%5D", "]"}}));
}

std::optional<SocketAddress> SocketAddress::Loopback() const {
  SocketAddress arrival = *this;
  if (IN6_IS_ADDR_UNSPECIFIED(&ip)) arrival.ip = in6addr_loopback;
  if (is_v4() && ip.s6_addr32[3] == INADDR_ANY) arrival.ip.s6_addr32[3] = htonl(INADDR_LOOPBACK);
  const bool loopback = is_v4() ? arrival.ip.s6_addr[12] == IN_LOOPBACKNET : IN6_IS_ADDR_LOOPBACK(&arrival.ip);
  return loopback ? std::optional(arrival) : std::nullopt;
}

}  // namespace tensorfeed
