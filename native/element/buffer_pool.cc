#include "element/buffer_pool.h"

#include <sys/mman.h>

#include <algorithm>
#include <cstring>
#include <new>
#include <string>
#include <utility>
#include <vector>

#include "common/error.h"

namespace tensorfeed {
namespace {

constexpr size_t kPageBytes = 4096;
constexpr size_t kHugePageBytes = size_t{2} << 20;
// Buffers below this size come in so many sizes that the idle ones of each would add up to more than all in use.
constexpr size_t kAssortedBytes = size_t{8} << 20;
constexpr size_t kAssortedIdleBytes = size_t{16} << 20;
constexpr size_t kMaxBufferBytes = size_t{1} << 46;

size_t RoundUp(size_t size, size_t step) { return (size + step - 1) / step * step; }

// Eight sizes to each doubling, so that buffers of similar sizes are interchangeable and waste little.
size_t CapacityFor(size_t size) {
  size_t step = kPageBytes;
  while (step * 16 <= size) step *= 2;
  return RoundUp(size, step);
}

[[noreturn]] void ThrowOutOfMemory(size_t size) {
  throw Error(Code::kResourceExhausted, "Could not allocate " + std::to_string(size) + " bytes");
}

uint8_t* MapPages(size_t capacity) {
  const size_t slack = capacity >= kHugePageBytes ? kHugePageBytes : 0;
  void* mapped = mmap(nullptr, capacity + slack, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (mapped == MAP_FAILED) ThrowOutOfMemory(capacity);
  auto* start = static_cast<uint8_t*>(mapped);
  if (slack == 0) return start;

  const auto address = reinterpret_cast<uintptr_t>(start);
  const size_t lead = RoundUp(address, kHugePageBytes) - address;
  if (lead > 0) munmap(start, lead);
  munmap(start + lead + capacity, slack - lead);
#ifdef MADV_HUGEPAGE
  madvise(start + lead, capacity, MADV_HUGEPAGE);
#endif
  return start + lead;
}

}  // namespace

BufferPool::BufferPool(size_t max_idle_bytes, std::chrono::milliseconds max_idle_time)
    : max_idle_bytes_(max_idle_bytes),
      max_idle_time_(max_idle_time),
      trimmer_(std::in_place, max_idle_time / 2, [this] { return Trim(); }) {}

BufferPool::~BufferPool() {
  trimmer_.reset();
  for (const auto& [capacity, idle] : idle_by_capacity_) munmap(idle.data, capacity);
}

BufferPool& BufferPool::Global() {
  // Never destroyed: transport threads may hold buffers while the process exits.
  // Buffers come back in bursts, at each full collection, and must last until the next.
  static auto* pool = new BufferPool(size_t{1} << 30, std::chrono::seconds(4));
  return *pool;
}

Buffer BufferPool::Allocate(size_t size) {
  if (size < kMinPooledBytes) {
    constexpr std::align_val_t kAligned{kAlignment};
    auto* data = static_cast<uint8_t*>(::operator new(std::max<size_t>(size, 1), kAligned));
    return {{data, [](uint8_t* freed) { ::operator delete(freed, kAligned); }}, size};
  }
  if (size > kMaxBufferBytes) ThrowOutOfMemory(size);
  size_t capacity = CapacityFor(size);
  uint8_t* data = TakeIdle(capacity);
  if (data == nullptr) {
    if (capacity < kAssortedBytes) MakeRoom(capacity);
    data = MapPages(capacity);
    const std::lock_guard lock(mutex_);
    stats_.live_bytes += capacity;
  }
  return {{data, [this, capacity](uint8_t* freed) { Recycle(freed, capacity); }}, size};
}

Buffer BufferPool::Copy(Span bytes) {
  Buffer copy = Allocate(bytes.size);
  if (bytes.size > 0) std::memcpy(copy.data(), bytes.data, bytes.size);
  return copy;
}

BufferPool::Stats BufferPool::stats() const {
  const std::lock_guard lock(mutex_);
  return stats_;
}

uint8_t* BufferPool::TakeIdle(size_t& capacity) {
  const std::lock_guard lock(mutex_);
  const auto fit = idle_by_capacity_.lower_bound(capacity);
  const size_t most = capacity < kAssortedBytes ? capacity + (capacity / 4) : capacity;
  if (fit == idle_by_capacity_.end() || fit->first > most) return nullptr;
  capacity = fit->first;
  auto last = idle_by_capacity_.upper_bound(capacity);
  // The newest is the likeliest to be in cache, and lets the others age out.
  uint8_t* data = (--last)->second.data;
  idle_by_capacity_.erase(last);
  stats_.idle_bytes -= capacity;
  stats_.live_bytes += capacity;
  return data;
}

void BufferPool::MakeRoom(size_t bytes) {
  for (size_t freed = 0; freed < bytes;) {
    std::unique_lock lock(mutex_);
    const auto end = idle_by_capacity_.lower_bound(kAssortedBytes);
    if (stats_.idle_bytes <= kAssortedIdleBytes || end == idle_by_capacity_.begin()) return;
    // The first of each size is its oldest.
    auto oldest = idle_by_capacity_.begin();
    for (auto entry = oldest; entry != end; entry = idle_by_capacity_.upper_bound(entry->first)) {
      if (entry->second.since < oldest->second.since) oldest = entry;
    }
    const auto [capacity, idle] = *oldest;
    idle_by_capacity_.erase(oldest);
    stats_.idle_bytes -= capacity;
    lock.unlock();
    munmap(idle.data, capacity);
    freed += capacity;
  }
}

void BufferPool::Recycle(uint8_t* data, size_t capacity) {
  {
    const std::lock_guard lock(mutex_);
    stats_.live_bytes -= capacity;
    if (stats_.idle_bytes + capacity <= max_idle_bytes_) {
      idle_by_capacity_.emplace(capacity, Idle{data, Clock::now()});
      stats_.idle_bytes += capacity;
      if (trimmer_ && idle_by_capacity_.size() == 1) trimmer_->Request();
      return;
    }
  }
  munmap(data, capacity);
}

bool BufferPool::Trim() {
  std::vector<std::pair<uint8_t*, size_t>> stale;
  std::unique_lock lock(mutex_);
  const auto oldest_kept = Clock::now() - max_idle_time_;
  for (auto entry = idle_by_capacity_.begin(); entry != idle_by_capacity_.end();) {
    if (entry->second.since > oldest_kept) {
      ++entry;
      continue;
    }
    stale.emplace_back(entry->second.data, entry->first);
    stats_.idle_bytes -= entry->first;
    entry = idle_by_capacity_.erase(entry);
  }
  const bool any_idle = !idle_by_capacity_.empty();
  lock.unlock();
  for (const auto& [data, capacity] : stale) munmap(data, capacity);
  return any_idle;
}

}  // namespace tensorfeed
