#pragma once

#include <optional>
#include <string>

#include "rpc/call.h"
#include "rpc/socket_address.h"

// Without credentials, both ends of a connection keep to their own user. These give nothing where all is well.
namespace tensorfeed {

// Throws FAILED_PRECONDITION where this user cannot be told from others.
void RequireKnownOwners();

// Root is refused too, as its proxies, such as Docker's, connect on anyone's behalf.
std::optional<std::string> WhyCallerIsRefused(int socket, const SocketAddress& peer);

bool IsOwnUser(int socket);

// A worker runs what its dispatcher hands it, and a reader trusts its workers, so neither may call whoever has taken a
// port. Only servers on loopback are judged. Root's pass, as root could do anything to this process anyway.
std::optional<Status> WhyServerIsRefused(const std::optional<SocketAddress>& server);

}  // namespace tensorfeed
