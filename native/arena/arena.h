#pragma once

#include <chrono>
#include <memory>
#include <mutex>
#include <unordered_set>

#include "arena/layout.h"
#include "common/idle_task.h"
#include "element/buffer_pool.h"

namespace tensorfeed::arena {

// The reader's side. It must outlive its tickets and buffers.
class Arena {
 public:
  // Lets one call's server write here, for as long as it is held.
  class Ticket {
   public:
    Ticket(Arena& arena, uint64_t window_bytes);
    Ticket(const Ticket&) = delete;
    Ticket& operator=(const Ticket&) = delete;
    ~Ticket();

    const Offer& offer() const { return offer_; }

    // The slot is free again when the buffer's last share has gone. Throws DATA_LOSS unless this call has filled it.
    Buffer Take(uint64_t slot, size_t size) const { return arena_.Take(offer_.call, slot, size); }

   private:
    Arena& arena_;
    Offer offer_;
  };

  struct Stats {
    size_t held_bytes = 0;
    size_t resident_bytes = 0;
  };

  // Empty where the system cannot make one. A slot gives its pages back after one to two `idle_time`s without use.
  static std::unique_ptr<Arena> Create(std::chrono::milliseconds idle_time);
  static Arena* Global();

  Arena(Descriptor file, Mapping table, std::string secret, std::chrono::milliseconds idle_time);

  Stats stats() const;

 private:
  // Only a slot's holder uses its mapping.
  struct Local {
    Mapping mapping;
    std::atomic<bool> used{false};
  };

  Table& table() const { return *reinterpret_cast<Table*>(table_.memory.get()); }
  Buffer Take(uint64_t call, uint64_t slot, size_t size);
  bool Tidy();
  bool IsAbandoned(uint64_t call);
  void Empty(uint32_t slot);

  const Descriptor file_;
  const Mapping table_;
  const std::string secret_;
  std::array<Local, kSlots> locals_;
  std::mutex mutex_;
  uint64_t next_call_ = kFirstCall;
  std::unordered_set<uint64_t> open_calls_;
  IdleTask tidying_;
};

}  // namespace tensorfeed::arena
