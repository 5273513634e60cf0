#include "element/frame_decoder.h"

#include <unistd.h>

#include <algorithm>
#include <cstring>
#include <utility>

#include "common/error.h"
#include "element/bulk_copy.h"

namespace tensorfeed {
namespace {

// So much is still in the processor's nearest cache when it has been hashed.
constexpr size_t kCachedBytes = size_t{16} << 10;

Span TakeFront(Span& bytes, size_t most) {
  const size_t size = std::min(most, bytes.size);
  bytes.size -= size;
  return {std::exchange(bytes.data, bytes.data + size), size};
}

ChunkPrefix TakePrefix(std::vector<Span>& fragments) {
  ChunkPrefix::Bytes bytes{};
  size_t filled = 0;
  size_t rest = 0;
  for (Span& fragment : fragments) {
    const Span taken = TakeFront(fragment, bytes.size() - filled);
    std::copy_n(taken.data, taken.size, bytes.begin() + filled);
    filled += taken.size;
    rest += fragment.size;
  }
  if (filled < bytes.size()) ThrowDamaged("a chunk ends early");
  const ChunkPrefix prefix = ChunkPrefix::Decode(bytes);
  if (prefix.stored_bytes != rest) ThrowDamaged("a chunk is not as long as it says");
  return prefix;
}

}  // namespace

uint64_t DefaultMaxFrameBytes() {
  static const auto kBytes = static_cast<uint64_t>(sysconf(_SC_PHYS_PAGES)) * sysconf(_SC_PAGESIZE);
  return kBytes;
}

std::optional<Value> FrameDecoder::Consume(std::vector<Span> fragments) {
  const ChunkPrefix prefix = TakePrefix(fragments);
  prefix.StartChecksum(hasher_, ordinal_++);
  // A header or packed bytes are checked before they are read. Arrays' bytes go nowhere before their frame is whole.
  const bool only_arrays = value_ && prefix.codec == Codec::kNone;
  for (Span fragment : fragments) {
    while (fragment.size > 0) {
      const Span piece = TakeFront(fragment, kCachedBytes);
      hasher_.Update(piece);
      if (only_arrays) Accept(piece);
    }
  }
  if (hasher_.Digest() != prefix.checksum) ThrowDamaged("a chunk fails its checksum");
  if (prefix.codec != Codec::kNone) {
    Inflate(prefix, fragments);
  } else if (!only_arrays) {
    for (const Span fragment : fragments) Accept(fragment);
  }
  if (!value_ || next_buffer_ < body_.size()) return std::nullopt;

  ordinal_ = 0;
  next_buffer_ = 0;
  body_.clear();
  preamble_.reset();
  expected_bytes_.reset();
  return std::exchange(value_, std::nullopt);
}

void FrameDecoder::Limit(uint64_t max_frame_bytes, std::string advice) {
  if (max_frame_bytes >= max_frame_bytes_) return;
  max_frame_bytes_ = max_frame_bytes;
  advice_ = ". " + std::move(advice);
}

void FrameDecoder::Inflate(const ChunkPrefix& prefix, const std::vector<Span>& fragments) {
  const Buffer packed = BufferPool::Global().Allocate(prefix.stored_bytes);
  uint8_t* next = packed.data();
  for (const Span fragment : fragments) next = std::copy_n(fragment.data, fragment.size, next);

  const bool in_place = next_buffer_ < body_.size() && body_[next_buffer_].size - buffer_offset_ >= prefix.raw_bytes;
  const Buffer raw = in_place ? body_[next_buffer_].Slice(buffer_offset_, prefix.raw_bytes)
                              : BufferPool::Global().Allocate(prefix.raw_bytes);
  if (!Decompress(prefix.codec, packed.span(), raw.data(), raw.size)) ThrowDamaged("a chunk does not decompress");
  if (in_place) {
    AdvanceBody(raw.size);
  } else {
    Accept(raw.span());
  }
}

void FrameDecoder::Accept(Span bytes) {
  while (bytes.size > 0 && !value_) AcceptHead(bytes);
  while (bytes.size > 0) {
    if (next_buffer_ == body_.size()) ThrowDamaged("it is longer than it says");
    const Buffer& buffer = body_[next_buffer_];
    const Span taken = TakeFront(bytes, buffer.size - buffer_offset_);
    if (buffer.size >= kMinBulkBytes) {
      BulkCopy(taken, buffer.data() + buffer_offset_);
    } else {
      std::memcpy(buffer.data() + buffer_offset_, taken.data, taken.size);
    }
    AdvanceBody(taken.size);
  }
}

void FrameDecoder::AcceptHead(Span& bytes) {
  const uint64_t wanted = preamble_ ? preamble_->header_bytes : kPreambleBytes;
  const Span taken = TakeFront(bytes, wanted - head_.size());
  head_.append(reinterpret_cast<const char*>(taken.data), taken.size);
  if (head_.size() < wanted) return;

  const std::string head = std::exchange(head_, {});
  const auto* head_bytes = reinterpret_cast<const uint8_t*>(head.data());
  if (preamble_) {
    value_ = ReadHeader({head_bytes, head.size()}, preamble_->body_bytes, body_, fetch_);
    return;
  }
  preamble_ = ReadPreamble(head_bytes);
  uint64_t total = 0;
  if (preamble_->header_bytes == 0 || __builtin_add_overflow(preamble_->header_bytes, preamble_->body_bytes, &total) ||
      total > expected_bytes_.value_or(total)) {
    ThrowDamaged("it is shorter than it says");
  }
  if (total > max_frame_bytes_) {
    throw Error(Code::kResourceExhausted, "A frame of " + std::to_string(total) +
                                              " bytes is past this side's limit of " +
                                              std::to_string(max_frame_bytes_) + " bytes" + advice_);
  }
}

void FrameDecoder::AdvanceBody(size_t bytes) {
  buffer_offset_ += bytes;
  if (buffer_offset_ < body_[next_buffer_].size) return;
  ++next_buffer_;
  buffer_offset_ = 0;
}

Value DecodeFrame(Span frame) {
  // Finding every chunk first shows a cut frame for what it is before anything is allocated for it.
  std::vector<Span> chunks;
  uint64_t raw_bytes = 0;
  while (frame.size > 0) {
    if (frame.size < kChunkPrefixBytes) ThrowDamaged("it ends early");
    ChunkPrefix::Bytes bytes{};
    std::copy_n(frame.data, bytes.size(), bytes.begin());
    const ChunkPrefix prefix = ChunkPrefix::Decode(bytes);
    if (frame.size < kChunkPrefixBytes + prefix.stored_bytes) ThrowDamaged("it ends early");
    chunks.push_back(TakeFront(frame, kChunkPrefixBytes + prefix.stored_bytes));
    raw_bytes += prefix.raw_bytes;
  }

  FrameDecoder decoder;
  decoder.ExpectAtMost(raw_bytes);
  for (size_t i = 0; i < chunks.size(); ++i) {
    if (std::optional<Value> value = decoder.Consume({chunks[i]})) {
      if (i + 1 < chunks.size()) ThrowDamaged("more bytes follow its end");
      return std::move(*value);
    }
  }
  ThrowDamaged("it ends early");
}

}  // namespace tensorfeed
