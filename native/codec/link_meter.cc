#include "codec/link_meter.h"

#include <algorithm>

namespace tensorfeed {
namespace {

constexpr size_t kWindowBytes = size_t{4} << 20;
constexpr double kWindowSeconds = 0.1;
// One slow window may be a busy processor or a reader's pause. A slow link is slow in several in a row.
constexpr size_t kConfirmingWindows = 3;
// Compression that works makes the link look fast again, so a slow reading is remembered for a while.
constexpr double kMemorySeconds = 3;

}  // namespace

void LinkMeter::WriteStarted(double now) {
  const std::lock_guard lock(mutex_);
  if (pending_writes_++ == 0) busy_since_ = now;
}

void LinkMeter::WriteFinished(double now, size_t bytes) {
  const std::lock_guard lock(mutex_);
  --pending_writes_;
  window_seconds_ += std::max(0.0, now - busy_since_);
  busy_since_ = now;
  window_bytes_ += bytes;
  // Small writes measure latency and not bandwidth, so time alone closes a window only once it holds some bytes.
  if (window_bytes_ < kWindowBytes && (window_seconds_ < kWindowSeconds || window_bytes_ < kWindowBytes / 16)) return;

  recent_rates_.push_back(static_cast<double>(window_bytes_) / std::max(window_seconds_, 1e-9));
  window_bytes_ = 0;
  window_seconds_ = 0;
  if (recent_rates_.size() < kConfirmingWindows) return;
  const double confirmed = *std::max_element(recent_rates_.begin(), recent_rates_.end());
  recent_rates_.pop_front();
  while (!slowest_.empty() && slowest_.back().bytes_per_second >= confirmed) slowest_.pop_back();
  slowest_.push_back({now, confirmed});
  while (now - slowest_.front().at > kMemorySeconds) slowest_.pop_front();
}

std::optional<double> LinkMeter::BytesPerSecond(double now) {
  const std::lock_guard lock(mutex_);
  while (slowest_.size() > 1 && now - slowest_.front().at > kMemorySeconds) slowest_.pop_front();
  if (slowest_.empty()) return std::nullopt;
  return slowest_.front().bytes_per_second;
}

}  // namespace tensorfeed
