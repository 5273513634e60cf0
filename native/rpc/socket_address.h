#pragma once

#include <netinet/in.h>
#include <sys/socket.h>

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

namespace tensorfeed {

// An IP address and a port. IPv4 is held in its IPv6-mapped form, so that both spellings of one address are equal.
struct SocketAddress {
  in6_addr ip{};
  uint16_t port = 0;

  static SocketAddress Of(const sockaddr_storage& address);
  static SocketAddress OfLocalEnd(int socket);
  // Of `host:port`. Nothing if the host is a name.
  static std::optional<SocketAddress> Parse(std::string_view text);
  // Of what gRPC calls a peer, such as "ipv6:%5B::1%5D:5050".
  static std::optional<SocketAddress> ParsePeer(const std::string& peer);

  bool is_v4() const { return IN6_IS_ADDR_V4MAPPED(&ip); }
  // Where a connection to this address arrives, if that is loopback. One to 0.0.0.0 or :: arrives there too.
  std::optional<SocketAddress> Loopback() const;

  bool operator==(const SocketAddress& other) const { return port == other.port && IN6_ARE_ADDR_EQUAL(&ip, &other.ip); }
};

struct HostAndPort {
  std::string host;  // Without brackets.
  uint16_t port = 0;

  static HostAndPort Split(std::string_view text);
};

}  // namespace tensorfeed
