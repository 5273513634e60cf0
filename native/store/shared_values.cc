#include "store/shared_values.h"

#include <utility>

namespace tensorfeed {

SharedValues& SharedValues::Global() {
  // Never destroyed: other threads may still use it while the process exits.
  static auto* values = new SharedValues();
  return *values;
}

bool SharedValues::Put(const std::string& space, const std::string& key, Value value, size_t max_space_bytes) {
  constexpr size_t kEntryOverheadBytes = 128;
  const size_t bytes = BytesOf(value) + key.size() + kEntryOverheadBytes;
  const std::lock_guard lock(mutex_);
  Space& target = spaces_[space];
  if (target.values.count(key) > 0) return true;
  if (target.bytes + bytes > max_space_bytes) return false;
  target.values.emplace(key, std::make_shared<const Value>(std::move(value)));
  target.bytes += bytes;
  return true;
}

std::shared_ptr<const Value> SharedValues::Find(const std::string& space, const std::string& key) {
  const std::lock_guard lock(mutex_);
  const auto target = spaces_.find(space);
  if (target == spaces_.end()) return nullptr;
  const auto entry = target->second.values.find(key);
  return entry == target->second.values.end() ? nullptr : entry->second;
}

void SharedValues::Drop(const std::string& prefix) {
  const std::lock_guard lock(mutex_);
  for (auto space = spaces_.lower_bound(prefix); space != spaces_.end();) {
    if (space->first.compare(0, prefix.size(), prefix) != 0) break;
    space = spaces_.erase(space);
  }
}

}  // namespace tensorfeed
