#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <map>
#include <set>
#include <utility>
#include <vector>

namespace tensorfeed {

struct PageRun {
  uint8_t* data = nullptr;
  size_t size = 0;
};

// Mapped memory that is not in use. Neighbouring runs join, so what buffers of one size leave serves any other.
class IdlePages {
 public:
  size_t bytes() const { return bytes_; }

  void Add(PageRun run);
  // From the smallest run that has room. Null if none has.
  uint8_t* Take(size_t size);
  // Takes as much as has not been needed since the call before the last, from the smallest runs.
  std::vector<PageRun> TakeStale();
  std::vector<PageRun> TakeAll() { return TakeSmallest(bytes_); }

 private:
  std::vector<PageRun> TakeSmallest(size_t bytes);
  void Insert(PageRun run);
  void Erase(PageRun run);

  std::map<uint8_t*, size_t> by_address_;
  std::set<std::pair<size_t, uint8_t*>> by_size_;
  size_t bytes_ = 0;
  // The least of `bytes_` since the last `TakeStale`, and between that and the one before.
  std::array<size_t, 2> least_bytes_{};
};

}  // namespace tensorfeed
