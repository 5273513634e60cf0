#pragma once

#include <array>
#include <atomic>
#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <string_view>

#include "common/descriptor.h"

// An arena is a file in memory that a reader owns. Workers on its machine write arrays into the file's slots, and
// their frames then name the slots. docs/internals/architecture.md gives the protocol.
namespace tensorfeed::arena {

inline constexpr uint32_t kSlots = 1024;
// The file is sparse, so each slot has room for any array. The table lies before the first.
inline constexpr uint64_t kSlotStride = uint64_t{1} << 36;
inline constexpr uint64_t kFileBytes = (kSlots + 1) * kSlotStride;
inline constexpr uint64_t OffsetOf(uint32_t slot) { return (slot + uint64_t{1}) * kSlotStride; }

// Any other holder is the number of a call, whose writer has claimed the slot.
inline constexpr uint64_t kFree = 0;
inline constexpr uint64_t kReader = 1;
inline constexpr uint64_t kFirstCall = 2;

struct Slot {
  std::atomic<uint64_t> holder;
  // How many bytes have pages. Only the holder changes it.
  std::atomic<uint64_t> capacity;

  bool Pass(uint64_t from, uint64_t to) { return holder.compare_exchange_strong(from, to); }
};
static_assert(std::atomic<uint64_t>::is_always_lock_free, "Processes cannot share a lock that the library keeps");

using Table = std::array<Slot, kSlots>;

// What a reader tells a server, so that it can write for one call.
struct Offer {
  uint64_t process = 0;
  uint64_t descriptor = 0;
  // Random. It is the file's name, which shows that the two numbers above mean here what they mean to the reader.
  std::string secret;
  uint64_t call = 0;
  // No frame is placed while this much waits to be taken. It then travels on the call, which makes the sender wait.
  uint64_t window_bytes = 0;

  std::string Text() const;
  static std::optional<Offer> Parse(std::string_view text);
};

// The header's name holds the version of this layout, so that two versions fall back to gRPC.
inline constexpr const char* kOfferHeader = "tensorfeed-arena-1";
inline constexpr size_t kSecretLength = 32;
inline std::string FileNameOf(const std::string& secret) { return "tensorfeed-" + secret; }

// Unmapped with its last share.
struct Mapping {
  std::shared_ptr<uint8_t> memory;
  size_t size = 0;
};

// Empty if the system refuses.
Mapping Map(const Descriptor& file, uint64_t offset, size_t size);

// A writer locks the byte of its call's number. The system lets go of that when the writer dies.
bool LockCall(const Descriptor& file, uint64_t call);
void UnlockCall(const Descriptor& file, uint64_t call);
bool IsCallLocked(const Descriptor& file, uint64_t call);

// False if TENSORFEED_SHARED_MEMORY is 0, or under a limit on the size of files, which would raise a signal.
bool Allowed();

}  // namespace tensorfeed::arena
