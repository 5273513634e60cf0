#pragma once

#include <cstddef>
#include <deque>
#include <mutex>
#include <optional>

namespace tensorfeed {

// Estimates a connection's speed from how long writes to it stay pending. A link that is not the bottleneck looks
// faster than it is, as the socket's buffer takes each write at once; compression would gain nothing there anyway.
// Times are seconds on any steady clock.
class LinkMeter {
 public:
  void WriteStarted(double now);
  void WriteFinished(double now, size_t bytes);

  // Nothing until the link has been busy for long enough to tell.
  std::optional<double> BytesPerSecond(double now);

 private:
  struct Sample {
    double at;
    double bytes_per_second;
  };

  std::mutex mutex_;
  int pending_writes_ = 0;
  double busy_since_ = 0;
  double window_seconds_ = 0;
  size_t window_bytes_ = 0;
  std::deque<double> recent_rates_;
  std::deque<Sample> slowest_;  // Rates rise from front to back.
};

}  // namespace tensorfeed
