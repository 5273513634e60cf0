#pragma once

#include <chrono>
#include <cstddef>
#include <cstdint>
#include <map>
#include <memory>
#include <mutex>
#include <optional>

#include "common/idle_task.h"
#include "common/span.h"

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
  using Clock = std::chrono::steady_clock;
  struct Idle {
    uint8_t* data;
    Clock::time_point since;
  };

  // It may raise `capacity` to that of the buffer.
  uint8_t* TakeIdle(size_t& capacity);
  // Gives back about so much of the idle memory that has not fitted.
  void MakeRoom(size_t bytes);
  void Recycle(uint8_t* data, size_t capacity);
  // Gives whether any buffer is still idle.
  bool Trim();

  const size_t max_idle_bytes_;
  const std::chrono::milliseconds max_idle_time_;
  mutable std::mutex mutex_;
  std::multimap<size_t, Idle> idle_by_capacity_;
  Stats stats_;
  std::optional<IdleTask> trimmer_;
};

}  // namespace tensorfeed
