#include "arena/writer.h"

#include <fcntl.h>
#include <sys/stat.h>

#include <algorithm>
#include <filesystem>
#include <unordered_map>
#include <utility>

#include "common/idle_task.h"
#include "element/bulk_copy.h"

namespace tensorfeed::arena {

// Another's arena, as this process has opened it. Calls share it, as mapping a slot costs more than filling it.
struct Attachment {
  Descriptor file;
  Mapping table;
  // Only a slot's holder uses its mapping.
  std::array<Mapping, kSlots> mappings;
  bool used = true;

  Table& slots() const { return *reinterpret_cast<Table*>(table.memory.get()); }
};

namespace {

bool NamesArena(const std::string& link, const std::string& secret) {
  std::error_code ignored;
  return std::filesystem::read_symlink(link, ignored) == "/memfd:" + FileNameOf(secret) + " (deleted)";
}

// The offer may come from another machine, where its numbers mean something else. So no file is opened for use before
// its name has been checked, on a handle that cannot change.
std::shared_ptr<Attachment> Open(const Offer& offer) {
  const std::string theirs = "/proc/" + std::to_string(offer.process) + "/fd/" + std::to_string(offer.descriptor);
  if (!NamesArena(theirs, offer.secret)) return nullptr;
  const Descriptor handle(open(theirs.c_str(), O_PATH | O_CLOEXEC));
  const std::string ours = "/proc/self/fd/" + std::to_string(handle.get());
  if (!handle || !NamesArena(ours, offer.secret)) return nullptr;

  auto attachment = std::make_shared<Attachment>();
  attachment->file = Descriptor(open(ours.c_str(), O_RDWR | O_CLOEXEC | O_NONBLOCK));
  const int seals = fcntl(attachment->file.get(), F_GET_SEALS);
  struct stat status {};
  if (seals < 0 || (seals & F_SEAL_SHRINK) == 0 || fstat(attachment->file.get(), &status) != 0 ||
      static_cast<uint64_t>(status.st_size) != kFileBytes) {
    return nullptr;
  }
  attachment->table = Map(attachment->file, 0, sizeof(Table));
  return attachment->table.memory ? attachment : nullptr;
}

// An arena's pages last while anyone has it open, so one that no call has used for a second or two is closed.
class Attachments {
 public:
  static Attachments& Global() {
    static auto* attachments = new Attachments();
    return *attachments;
  }

  std::shared_ptr<Attachment> To(const Offer& offer) {
    const std::lock_guard lock(mutex_);
    auto entry = by_secret_.find(offer.secret);
    if (entry == by_secret_.end()) {
      std::shared_ptr<Attachment> opened = Open(offer);
      if (!opened) return nullptr;
      entry = by_secret_.emplace(offer.secret, std::move(opened)).first;
    }
    entry->second->used = true;
    closing_.Request();
    return entry->second;
  }

 private:
  bool CloseUnused() {
    std::vector<std::shared_ptr<Attachment>> unused;
    const std::lock_guard lock(mutex_);
    for (auto entry = by_secret_.begin(); entry != by_secret_.end();) {
      if (std::exchange(entry->second->used, entry->second.use_count() > 1) || entry->second->used) {
        ++entry;
        continue;
      }
      unused.push_back(std::move(entry->second));
      entry = by_secret_.erase(entry);
    }
    return !by_secret_.empty();
  }

  std::mutex mutex_;
  std::unordered_map<std::string, std::shared_ptr<Attachment>> by_secret_;
  IdleTask closing_{std::chrono::seconds(1), [this] { return CloseUnused(); }};
};

}  // namespace

Writer::~Writer() {
  if (attachment_) UnlockCall(attachment_->file, offer_.call);
}

bool Writer::HasRoom() {
  const std::lock_guard lock(mutex_);
  const auto taken = [this](const Placed& placed) { return attachment_->slots()[placed.slot].holder != offer_.call; };
  untaken_.erase(std::remove_if(untaken_.begin(), untaken_.end(), taken), untaken_.end());
  size_t bytes = 0;
  for (const Placed& placed : untaken_) bytes += placed.size;
  return bytes < offer_.window_bytes;
}

std::optional<uint32_t> Writer::Place(Span bytes) {
  if (bytes.size < kMinPlacedBytes || bytes.size > kSlotStride) return std::nullopt;
  const std::lock_guard lock(mutex_);
  const std::optional<uint32_t> slot = Connect() ? Claim(bytes.size) : std::nullopt;
  if (!slot) return std::nullopt;
  uint8_t* room = RoomIn(*slot, bytes.size);
  if (room == nullptr) {
    attachment_->slots()[*slot].holder = kFree;
    return std::nullopt;
  }
  BulkCopy(bytes, room);
  untaken_.push_back({*slot, bytes.size});
  return slot;
}

bool Writer::Connect() {
  if (!std::exchange(tried_, true)) {
    std::shared_ptr<Attachment> attachment = Allowed() ? Attachments::Global().To(offer_) : nullptr;
    if (attachment && LockCall(attachment->file, offer_.call)) attachment_ = std::move(attachment);
  }
  return attachment_ != nullptr;
}

// The first slot that fits is taken, which lets the later ones age out. Fresh pages cost several times a copy.
std::optional<uint32_t> Writer::Claim(size_t size) {
  Table& slots = attachment_->slots();
  uint64_t held_bytes = 0;
  for (uint32_t at = 0; at < kSlots; ++at) {
    const uint64_t capacity = slots[at].capacity;
    if (slots[at].holder != kFree) {
      held_bytes += capacity;
    } else if (capacity >= size && capacity / 2 <= size && slots[at].Pass(kFree, offer_.call)) {
      return at;
    }
  }
  for (uint32_t at = 0; at < kSlots && held_bytes < kMaxHeldBytes; ++at) {
    if (slots[at].capacity == 0 && slots[at].Pass(kFree, offer_.call)) return at;
  }
  return std::nullopt;
}

uint8_t* Writer::RoomIn(uint32_t slot, size_t size) {
  std::atomic<uint64_t>& capacity = attachment_->slots()[slot].capacity;
  Mapping& mapping = attachment_->mappings[slot];
  if (capacity < size) {
    // This reports a lack of memory, where a write to the mapping would raise a signal.
    if (fallocate(attachment_->file.get(), 0, static_cast<off_t>(OffsetOf(slot)), static_cast<off_t>(size)) != 0) {
      return nullptr;
    }
    capacity = size;
    mapping = {};
  }
  if (mapping.size < size) mapping = Map(attachment_->file, OffsetOf(slot), size);
  return mapping.memory.get();
}

}  // namespace tensorfeed::arena
