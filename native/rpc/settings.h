#pragma once

#include <string>
#include <utility>
#include <vector>

namespace tensorfeed {

// Channel arguments for both ends. A peer that is silent for `liveness_timeout_ms` loses its connection.
std::vector<std::pair<std::string, int>> ConnectionSettings(int liveness_timeout_ms);

// Process-wide preparation, done once before the first server or channel.
void PrepareTransport();

}  // namespace tensorfeed
