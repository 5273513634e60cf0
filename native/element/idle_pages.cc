#include "element/idle_pages.h"

#include <algorithm>
#include <iterator>

namespace tensorfeed {

void IdlePages::Add(PageRun run) {
  const auto next = by_address_.lower_bound(run.data);
  if (next != by_address_.begin()) {
    if (const auto [data, size] = *std::prev(next); data + size == run.data) {
      Erase({data, size});
      run = {data, size + run.size};
    }
  }
  if (next != by_address_.end() && next->first == run.data + run.size) {
    run.size += next->second;
    Erase({next->first, next->second});
  }
  Insert(run);
}

uint8_t* IdlePages::Take(size_t size) {
  const auto fit = by_size_.lower_bound({size, nullptr});
  if (fit == by_size_.end()) return nullptr;
  const auto [room, data] = *fit;
  Erase({data, room});
  if (room > size) Insert({data + size, room - size});
  least_bytes_[0] = std::min(least_bytes_[0], bytes_);
  return data;
}

std::vector<PageRun> IdlePages::TakeStale() {
  const size_t stale = std::min(least_bytes_[0], least_bytes_[1]);
  std::vector<PageRun> runs = TakeSmallest(stale);
  least_bytes_ = {bytes_, least_bytes_[0] - stale};
  return runs;
}

std::vector<PageRun> IdlePages::TakeSmallest(size_t bytes) {
  std::vector<PageRun> runs;
  for (size_t left = bytes; left > 0; left -= runs.back().size) {
    const auto [room, data] = *by_size_.begin();
    const size_t kept = room - std::min(room, left);
    Erase({data, room});
    if (kept > 0) Insert({data, kept});
    runs.push_back({data + kept, room - kept});
  }
  return runs;
}

void IdlePages::Insert(PageRun run) {
  by_address_.emplace(run.data, run.size);
  by_size_.emplace(run.size, run.data);
  bytes_ += run.size;
}

void IdlePages::Erase(PageRun run) {
  by_address_.erase(run.data);
  by_size_.erase({run.size, run.data});
  bytes_ -= run.size;
}

}  // namespace tensorfeed
