#include "element/buffer_pool.h"

#include <sys/mman.h>

#include <algorithm>
#include <array>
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
// Smaller buffers are cut from regions. They are kept apart from the large ones, whose places they would break up.
constexpr size_t kLargeBytes = size_t{8} << 20;
constexpr size_t kRegionBytes = 2 * kLargeBytes;
constexpr size_t kMaxBufferBytes = size_t{1} << 46;

size_t RoundUp(size_t size, size_t step) { return (size + step - 1) / step * step; }

// Eight sizes to each doubling, so that large buffers of similar sizes are interchangeable and waste little.
size_t CapacityFor(size_t size) {
  size_t step = kPageBytes;
  while (size >= kLargeBytes && step * 16 <= size) step *= 2;
  return RoundUp(size, step);
}

[[noreturn]] void ThrowOutOfMemory(size_t size) {
  throw Error(Code::kResourceExhausted, "Could not allocate " + std::to_string(size) + " bytes");
}

uint8_t* MapPages(size_t capacity) {
  void* mapped = mmap(nullptr, capacity + kHugePageBytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (mapped == MAP_FAILED) ThrowOutOfMemory(capacity);
  auto* start = static_cast<uint8_t*>(mapped);
  const auto address = reinterpret_cast<uintptr_t>(start);
  const size_t lead = RoundUp(address, kHugePageBytes) - address;
  if (lead > 0) munmap(start, lead);
  munmap(start + lead + capacity, kHugePageBytes - lead);
#ifdef MADV_HUGEPAGE
  madvise(start + lead, capacity, MADV_HUGEPAGE);
#endif
  return start + lead;
}

void Unmap(const std::vector<PageRun>& runs) {
  for (const auto [data, size] : runs) munmap(data, size);
}

}  // namespace

BufferPool::BufferPool(size_t max_idle_bytes, std::chrono::milliseconds max_idle_time)
    : max_idle_bytes_(max_idle_bytes), trimmer_(std::in_place, max_idle_time / 2, [this] { return Trim(); }) {}

BufferPool::~BufferPool() {
  trimmer_.reset();
  Unmap(small_.TakeAll());
  Unmap(large_.TakeAll());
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
  const size_t capacity = CapacityFor(size);
  return {{Take(capacity), [this, capacity](uint8_t* freed) { Recycle({freed, capacity}); }}, size};
}

Buffer BufferPool::Copy(Span bytes) {
  Buffer copy = Allocate(bytes.size);
  if (bytes.size > 0) std::memcpy(copy.data(), bytes.data, bytes.size);
  return copy;
}

BufferPool::Stats BufferPool::stats() const {
  const std::lock_guard lock(mutex_);
  return {live_bytes_, IdleBytes()};
}

IdlePages& BufferPool::IdleFor(size_t capacity) { return capacity < kLargeBytes ? small_ : large_; }

uint8_t* BufferPool::Take(size_t capacity) {
  std::unique_lock lock(mutex_);
  uint8_t* data = IdleFor(capacity).Take(capacity);
  if (data == nullptr) {
    const size_t mapped = capacity < kLargeBytes ? kRegionBytes : capacity;
    lock.unlock();
    data = MapPages(mapped);
    lock.lock();
    if (mapped > capacity) Keep(small_, {data + capacity, mapped - capacity});
  }
  live_bytes_ += capacity;
  return data;
}

void BufferPool::Keep(IdlePages& idle, PageRun run) {
  if (trimmer_ && !std::exchange(trimming_, true)) trimmer_->Request();
  idle.Add(run);
}

void BufferPool::Recycle(PageRun run) {
  {
    const std::lock_guard lock(mutex_);
    live_bytes_ -= run.size;
    if (IdleBytes() + run.size <= max_idle_bytes_) return Keep(IdleFor(run.size), run);
  }
  Unmap({run});
}

bool BufferPool::Trim() {
  std::unique_lock lock(mutex_);
  const std::array stale = {small_.TakeStale(), large_.TakeStale()};
  const bool any_idle = trimming_ = IdleBytes() > 0;
  lock.unlock();
  for (const auto& runs : stale) Unmap(runs);
  return any_idle;
}

}  // namespace tensorfeed
