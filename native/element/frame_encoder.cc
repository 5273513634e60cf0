#include "element/frame_encoder.h"

#include <algorithm>
#include <cstring>
#include <utility>

namespace tensorfeed {
namespace {

// A large body starts on a chunk of its own, so that its chunks decompress straight into their buffers.
constexpr size_t kMaxBodyBytesBesideHeader = size_t{64} << 10;
// Past this many parts, one copy is cheaper than handling each of them in gRPC and the kernel.
constexpr size_t kMaxParts = 64;
constexpr size_t kMinCompressedBytes = 128;

size_t SizeOf(const std::vector<Buffer>& parts) {
  size_t size = 0;
  for (const Buffer& part : parts) size += part.size;
  return size;
}

Buffer Join(const std::vector<Buffer>& parts) {
  if (parts.size() == 1) return parts.front();
  Buffer joined = BufferPool::Global().Allocate(SizeOf(parts));
  uint8_t* next = joined.data();
  for (const Buffer& part : parts) next = std::copy_n(part.data(), part.size, next);
  return joined;
}

}  // namespace

FrameEncoder::FrameEncoder(const Value& value, const Placer& place) {
  FlatValue flat = Flatten(value, place);
  bytes_ = flat.head.size() + flat.body_bytes;
  head_travels_alone_ = flat.body_bytes > kMaxBodyBytesBesideHeader;
  parts_ = std::move(flat.body);
  parts_.insert(parts_.begin(),
                BufferPool::Global().Copy({reinterpret_cast<const uint8_t*>(flat.head.data()), flat.head.size()}));
}

std::vector<Buffer> FrameEncoder::TakeParts() {
  std::vector<Buffer> taken;
  const size_t end = head_travels_alone_ && next_part_ == 0 ? 1 : parts_.size();
  for (size_t room = kChunkBytes; room > 0 && next_part_ < end;) {
    Buffer& part = parts_[next_part_];
    const size_t length = std::min(room, part.size - part_offset_);
    taken.push_back(part.Slice(part_offset_, length));
    room -= length;
    part_offset_ += length;
    if (part_offset_ == part.size) {
      part = {};
      ++next_part_;
      part_offset_ = 0;
    }
  }
  return taken;
}

EncodedChunk FrameEncoder::Next(Codec codec) {
  return Next([codec](Span /*sample*/) { return codec; });
}

EncodedChunk FrameEncoder::Next(const CodecChooser& choose) {
  EncodedChunk chunk;
  chunk.parts = TakeParts();
  const size_t raw_bytes = SizeOf(chunk.parts);
  if (chunk.parts.size() > kMaxParts) chunk.parts = {Join(chunk.parts)};

  ChunkPrefix prefix;
  if (raw_bytes >= kMinCompressedBytes) {
    const auto by_size = [](const Buffer& a, const Buffer& b) { return a.size < b.size; };
    prefix.codec = choose(std::max_element(chunk.parts.begin(), chunk.parts.end(), by_size)->span());
  }
  if (prefix.codec != Codec::kNone) {
    const Buffer packed = BufferPool::Global().Allocate(MaxCompressedSize(prefix.codec, raw_bytes));
    const size_t packed_bytes = Compress(prefix.codec, Join(chunk.parts).span(), packed.data());
    if (packed_bytes < raw_bytes - raw_bytes / 32) {
      chunk.parts = {packed.Slice(0, packed_bytes)};
    } else {
      prefix.codec = Codec::kNone;
    }
  }

  chunk.raw_bytes = raw_bytes;
  chunk.stored_bytes = SizeOf(chunk.parts);
  prefix.raw_bytes = static_cast<uint32_t>(raw_bytes);
  prefix.stored_bytes = static_cast<uint32_t>(chunk.stored_bytes);
  prefix.StartChecksum(hasher_, ordinal_++);
  for (const Buffer& part : chunk.parts) hasher_.Update(part.span());
  prefix.checksum = hasher_.Digest();
  chunk.prefix = prefix.Encode();
  return chunk;
}

Buffer EncodeFrame(const Value& value, Codec codec) {
  std::vector<Buffer> parts;
  for (FrameEncoder encoder(value); !encoder.done();) {
    const EncodedChunk chunk = encoder.Next(codec);
    parts.push_back(BufferPool::Global().Copy({chunk.prefix.data(), chunk.prefix.size()}));
    parts.insert(parts.end(), chunk.parts.begin(), chunk.parts.end());
  }
  return Join(parts);
}

}  // namespace tensorfeed
