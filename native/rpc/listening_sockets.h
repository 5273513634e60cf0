#pragma once

#include <string>
#include <vector>

#include "common/descriptor.h"

namespace tensorfeed {

// Listens, without blocking, on one port of every address that `host:port` stands for. Connections end when data has
// gone unacknowledged for `unacknowledged_ms`. Throws UNAVAILABLE if no address can be had.
std::vector<Descriptor> ListenOn(const std::string& address, int unacknowledged_ms);

}  // namespace tensorfeed
