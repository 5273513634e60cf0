#include "rpc/socket_owners.h"

#include <linux/inet_diag.h>
#include <linux/netlink.h>
#include <linux/sock_diag.h>
#include <netinet/tcp.h>

#include <cerrno>
#include <cstring>
#include <fstream>
#include <system_error>

#include "common/error.h"

namespace tensorfeed {
namespace {

// A lack of descriptors passes, so it must not be remembered as something that the kernel cannot do.
Descriptor OpenSocket(int domain, int type, int protocol) {
  Descriptor opened(socket(domain, type | SOCK_CLOEXEC, protocol));
  if (!opened && (errno == EMFILE || errno == ENFILE))
    throw Error(Code::kUnavailable, "Could not open a socket: " + std::generic_category().message(errno));
  return opened;
}

// A user namespace shows every user that it does not map as one and the same, which may be this process's too.
bool SharesIdWithUnmappedUsers() {
  uid_t overflow = 65534;
  if (std::ifstream setting("/proc/sys/kernel/overflowuid"); setting) setting >> overflow;
  if (geteuid() != overflow) return false;
  uint64_t inside = 0;
  uint64_t outside = 0;
  uint64_t count = 0;
  std::ifstream("/proc/self/uid_map") >> inside >> outside >> count;
  return count != UINT32_MAX;
}

bool IsEstablished(int socket) {
  tcp_info info{};
  socklen_t size = sizeof info;
  return getsockopt(socket, IPPROTO_TCP, TCP_INFO, &info, &size) == 0 && info.tcpi_state == TCP_ESTABLISHED;
}

}  // namespace

SocketOwners& SocketOwners::Global() {
  // Never destroyed: a listener's thread may ask while the process exits.
  static auto* owners = new SocketOwners();
  return *owners;
}

SocketOwners::SocketOwners() : netlink_(OpenSocket(AF_NETLINK, SOCK_DGRAM, NETLINK_SOCK_DIAG)) {
  obstacle_ = FindObstacle();
  if (obstacle_) netlink_ = Descriptor();
}

std::optional<std::string> SocketOwners::FindObstacle() {
  if (SharesIdWithUnmappedUsers())
    return "its user namespace shows other users under its own id, " + std::to_string(geteuid());
  // A kernel without the lookup answers as it does for a socket that is not there, so one that is there is tried.
  const Descriptor trial = OpenSocket(AF_INET, SOCK_STREAM, 0);
  const sockaddr_in loopback{AF_INET, 0, {htonl(INADDR_LOOPBACK)}, {}};
  if (trial && bind(trial.get(), reinterpret_cast<const sockaddr*>(&loopback), sizeof loopback) == 0 &&
      listen(trial.get(), 0) == 0 && OfListener(SocketAddress::OfLocalEnd(trial.get())) == geteuid()) {
    return std::nullopt;
  }
  return "the kernel does not say who owns a socket (NETLINK_SOCK_DIAG)";
}

std::optional<uid_t> SocketOwners::OfPeer(int socket, const SocketAddress& peer) {
  const std::optional<uid_t> owner = Find(peer, SocketAddress::OfLocalEnd(socket), TCP_ESTABLISHED);
  // Had this connection ended, what was found could be a later one from the same port.
  return IsEstablished(socket) ? owner : std::nullopt;
}

std::optional<uid_t> SocketOwners::OfListener(const SocketAddress& address) {
  return Find(address, {address.ip, 0}, TCP_LISTEN);
}

std::optional<uid_t> SocketOwners::Find(const SocketAddress& local, const SocketAddress& remote, int state) {
  struct {
    nlmsghdr header;
    inet_diag_req_v2 query;
  } request{};
  request.header.nlmsg_len = sizeof request;
  request.header.nlmsg_type = SOCK_DIAG_BY_FAMILY;
  request.header.nlmsg_flags = NLM_F_REQUEST;
  // By IPv4 addresses the kernel also finds an IPv6 socket that uses their mapped forms.
  request.query.sdiag_family = local.is_v4() ? AF_INET : AF_INET6;
  request.query.sdiag_protocol = IPPROTO_TCP;
  inet_diag_sockid& id = request.query.id;
  id.idiag_sport = htons(local.port);
  id.idiag_dport = htons(remote.port);
  const size_t prefix = local.is_v4() ? sizeof(in6_addr) - sizeof(in_addr) : 0;
  std::memcpy(id.idiag_src, local.ip.s6_addr + prefix, sizeof(in6_addr) - prefix);
  std::memcpy(id.idiag_dst, remote.ip.s6_addr + prefix, sizeof(in6_addr) - prefix);
  id.idiag_cookie[0] = id.idiag_cookie[1] = INET_DIAG_NOCOOKIE;

  // What does not fit, which is attributes, is dropped.
  struct {
    nlmsghdr header;
    inet_diag_msg found;
  } reply{};
  const std::lock_guard lock(mutex_);
  // The kernel has answered by the time that send() returns.
  if (send(netlink_.get(), &request, sizeof request, 0) < 0 ||
      recv(netlink_.get(), &reply, sizeof reply, MSG_DONTWAIT) != sizeof reply ||
      reply.header.nlmsg_type != SOCK_DIAG_BY_FAMILY) {
    return std::nullopt;
  }
  // The lookup falls back on a listener at `local`. And a socket that was closed has no inode, and passes for root's.
  if (reply.found.idiag_state != state || reply.found.idiag_inode == 0) return std::nullopt;
  return reply.found.idiag_uid;
}

}  // namespace tensorfeed
