#pragma once

#include <chrono>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <mutex>
#include <optional>

#include "common/idle_task.h"
#include "common/span.h"
#include "element/idle_pages.h"

namespace tensorfeed {

// Bytes and a share in the memory that holds them.
struct Buffer {
  std::shared_ptr<uint8_t> memory;
  size_t size = 0;

  uint8_t* data() const { return memory.get(); }
  Span span() const { return {data(), size}; }
  Buffer Slice(size_t offset, size_t length) const { return {{memory, data() + offset}, length}; }
};

// Recycles large buffers, because faulting in fresh pages costs more than sending them. It must outlive its buffers.
class BufferPool {
 public:
  // TensorFlow adopts memory without a copy at this alignment.
  static constexpr size_t kAlignment = 64;
  // Smaller buffers come from the C heap.
  static constexpr size_t kMinPooledBytes = size_t{32} << 10;

  struct Stats {
    size_t live_bytes = 0;
    size_t idle_bytes = 0;
  };

  BufferPool(size_t max_idle_bytes, std::chrono::milliseconds max_idle_time);
  BufferPool(const BufferPool&) = delete;
  BufferPool& operator=(const BufferPool&) = delete;
  ~BufferPool();

  static BufferPool& Global();

  // The contents are whatever the last user left.
  Buffer Allocate(size_t size);
  Buffer Copy(Span bytes);
  Stats stats() const;

 private:
  uint8_t* Take(size_t capacity);
  void Recycle(PageRun run);
  // Gives whether any memory is still idle.
  bool Trim();
  // These need the mutex.
  IdlePages& IdleFor(size_t capacity);
  size_t IdleBytes() const { return small_.bytes() + large_.bytes(); }
  void Keep(IdlePages& idle, PageRun run);

  const size_t max_idle_bytes_;
  mutable std::mutex mutex_;
  IdlePages small_;
  IdlePages large_;
  size_t live_bytes_ = 0;
  bool trimming_ = false;
  std::optional<IdleTask> trimmer_;
};

}  // namespace tensorfeed
