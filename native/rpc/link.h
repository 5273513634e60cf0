#pragma once

#include <chrono>
#include <iterator>
#include <memory>
#include <string>
#include <unordered_map>

#include "codec/auto_codec.h"
#include "codec/link_meter.h"

namespace tensorfeed {

inline double SteadySeconds() {
  return std::chrono::duration<double>(std::chrono::steady_clock::now().time_since_epoch()).count();
}

// What all calls on one connection learn about it together.
struct Link {
  LinkMeter meter;
  AutoCodec codec;
};

// Things kept for each peer, and forgotten some time after their last use. The caller locks.
template <typename T>
class PeerTable {
 public:
  // Empty for a peer that is not known.
  std::shared_ptr<T>& operator[](const std::string& peer) {
    const double now = SteadySeconds();
    if (now - swept_at_ > kIdleSeconds) {
      swept_at_ = now;
      for (auto entry = entries_.begin(); entry != entries_.end();) {
        const bool idle = entry->second.value.use_count() <= 1 && now - entry->second.used_at > kIdleSeconds;
        entry = idle ? entries_.erase(entry) : std::next(entry);
      }
    }
    Entry& entry = entries_[peer];
    entry.used_at = now;
    return entry.value;
  }

 private:
  static constexpr double kIdleSeconds = 30;

  struct Entry {
    std::shared_ptr<T> value;
    double used_at = 0;
  };

  std::unordered_map<std::string, Entry> entries_;
  double swept_at_ = 0;
};

}  // namespace tensorfeed
