#include "element/chunk.h"

#include <cstring>
#include <string>

#include "element/header.h"

namespace tensorfeed {
namespace {

constexpr uint8_t kProtobufTag = 0x0A;
constexpr size_t kVersionAt = 4;
constexpr size_t kCodecAt = 5;
constexpr size_t kRawBytesAt = 6;
constexpr size_t kChecksumAt = 10;
constexpr uint32_t kFieldOverhead = kChunkPrefixBytes - kVersionAt;

}  // namespace

ChunkPrefix::Bytes ChunkPrefix::Encode() const {
  // The length is a varint padded to three bytes, so that the prefix has one size.
  const uint32_t length = stored_bytes + kFieldOverhead;
  Bytes bytes{kProtobufTag, static_cast<uint8_t>(length | 0x80), static_cast<uint8_t>((length >> 7) | 0x80),
              static_cast<uint8_t>(length >> 14)};
  bytes[kVersionAt] = kFrameVersion;
  bytes[kCodecAt] = static_cast<uint8_t>(codec);
  std::memcpy(&bytes[kRawBytesAt], &raw_bytes, sizeof raw_bytes);
  std::memcpy(&bytes[kChecksumAt], &checksum, sizeof checksum);
  return bytes;
}

ChunkPrefix ChunkPrefix::Decode(const Bytes& bytes) {
  if (bytes[0] != kProtobufTag) ThrowDamaged("a chunk does not start as chunks do");
  if (bytes[kVersionAt] != kFrameVersion) {
    ThrowDamaged("it claims format version " + std::to_string(bytes[kVersionAt]) + ", and this build reads version " +
                 std::to_string(kFrameVersion) + ". A later tensorfeed may have written it");
  }
  if (bytes[kCodecAt] > static_cast<uint8_t>(Codec::kSnappy)) ThrowDamaged("a chunk names an unknown codec");

  ChunkPrefix prefix;
  prefix.codec = static_cast<Codec>(bytes[kCodecAt]);
  prefix.stored_bytes = ((bytes[1] & 0x7FU) | (bytes[2] & 0x7FU) << 7 | (bytes[3] & 0x7FU) << 14) - kFieldOverhead;
  std::memcpy(&prefix.raw_bytes, &bytes[kRawBytesAt], sizeof prefix.raw_bytes);
  std::memcpy(&prefix.checksum, &bytes[kChecksumAt], sizeof prefix.checksum);

  const bool sizes_agree =
      prefix.codec == Codec::kNone ? prefix.stored_bytes == prefix.raw_bytes : prefix.stored_bytes < prefix.raw_bytes;
  if (prefix.raw_bytes == 0 || prefix.raw_bytes > kMaxChunkBytes || !sizes_agree || prefix.Encode() != bytes) {
    ThrowDamaged("a chunk has an impossible size");
  }
  return prefix;
}

void ChunkPrefix::StartChecksum(Hasher& hasher, uint64_t ordinal) const {
  const Bytes bytes = Encode();
  hasher.Reset();
  hasher.Update({bytes.data(), kChecksumAt});
  hasher.Update({reinterpret_cast<const uint8_t*>(&ordinal), sizeof ordinal});
}

}  // namespace tensorfeed
