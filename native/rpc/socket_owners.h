#pragma once

#include <sys/types.h>

#include <mutex>
#include <optional>
#include <string>

#include "common/descriptor.h"
#include "rpc/socket_address.h"

namespace tensorfeed {

// Asks the kernel which user owns a TCP socket of this network namespace. Any thread may use it.
class SocketOwners {
 public:
  // Opens its one descriptor here, so that it still answers when the process has none left.
  static SocketOwners& Global();

  // Why this user's sockets cannot be told from others' here, if so. The lookups then find nothing.
  const std::optional<std::string>& obstacle() const { return obstacle_; }

  // The owner of the other end of an accepted connection. Nothing if that is elsewhere, or has been closed.
  std::optional<uid_t> OfPeer(int socket, const SocketAddress& peer);

  // The owner of the socket that would take a connection to a local `address`. Nothing if none listens.
  std::optional<uid_t> OfListener(const SocketAddress& address);

 private:
  SocketOwners();

  std::optional<std::string> FindObstacle();
  std::optional<uid_t> Find(const SocketAddress& local, const SocketAddress& remote, int state);

  std::mutex mutex_;
  Descriptor netlink_;
  std::optional<std::string> obstacle_;
};

}  // namespace tensorfeed
