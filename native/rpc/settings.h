#pragma once

#include <string>
#include <utility>
#include <vector>

namespace tensorfeed {

// Channel arguments for both ends. A peer that is silent for `liveness_timeout_ms` loses its connection.
std::vector<std::pair<std::string, int>> ConnectionSettings(int liveness_timeout_ms);

// The part of `liveness_timeout_ms` for which a ping, or any other data, may go unanswered.
int AnswerTimeoutMs(int liveness_timeout_ms);

// How many threads serve an event queue. Throws if TENSORFEED_NETWORK_THREADS is set to anything but a count.
unsigned NetworkThreads();

// Process-wide preparation, done once before the first server or channel.
void PrepareTransport();

}  // namespace tensorfeed
