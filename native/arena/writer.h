#pragma once

#include <memory>
#include <mutex>
#include <optional>
#include <vector>

#include "arena/layout.h"
#include "element/buffer_pool.h"

namespace tensorfeed::arena {

struct Attachment;

// A server's side of one call. It does nothing unless the reader is a process that this one may look into.
class Writer {
 public:
  // A frame costs less than a slot below this size.
  static constexpr size_t kMinPlacedBytes = size_t{32} << 10;
  // Past this, arrays travel on the call. It bounds what a reader that keeps its elements can charge to a worker.
  static constexpr size_t kMaxHeldBytes = size_t{1} << 30;

  explicit Writer(Offer offer) : offer_(std::move(offer)) {}
  Writer(const Writer&) = delete;
  Writer& operator=(const Writer&) = delete;
  ~Writer();

  // Whether the reader has taken enough for another frame's arrays to be placed.
  bool HasRoom();

  // Copies the bytes into a slot, if it can.
  std::optional<uint32_t> Place(Span bytes);

 private:
  struct Placed {
    uint32_t slot;
    size_t size;
  };

  bool Connect();
  std::optional<uint32_t> Claim(size_t size);
  uint8_t* RoomIn(uint32_t slot, size_t size);

  const Offer offer_;
  std::mutex mutex_;
  bool tried_ = false;
  std::shared_ptr<Attachment> attachment_;
  std::vector<Placed> untaken_;
};

}  // namespace tensorfeed::arena
