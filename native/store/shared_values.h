#pragma once

#include <map>
#include <memory>
#include <mutex>
#include <string>
#include <unordered_map>

#include "element/value.h"

namespace tensorfeed {

// Values that every thread of the process can see without a copy, in named spaces that are dropped whole.
class SharedValues {
 public:
  static SharedValues& Global();

  // False, and nothing is kept, when the space would pass `max_space_bytes`. A key keeps its first value.
  bool Put(const std::string& space, const std::string& key, Value value, size_t max_space_bytes);
  std::shared_ptr<const Value> Find(const std::string& space, const std::string& key);

  // Drops every space whose name starts with `prefix`.
  void Drop(const std::string& prefix);

 private:
  struct Space {
    std::unordered_map<std::string, std::shared_ptr<const Value>> values;
    size_t bytes = 0;
  };

  std::mutex mutex_;
  std::map<std::string, Space> spaces_;
};

}  // namespace tensorfeed
