#pragma once

#include <array>
#include <cstdint>

#include "codec/codec.h"
#include "element/hash.h"

namespace tensorfeed {

// A frame is a flattened value cut into chunks, each compressed and checked by itself. A chunk is also a valid
// `Chunk` message of proto/, which is why it starts with a protobuf tag and length. docs/internals/formats.md has
// the layout.
inline constexpr uint8_t kFrameVersion = 1;
inline constexpr size_t kMaxChunkBytes = size_t{1} << 20;
// gRPC writes up to 1 MiB at one go, headers included, and hands any rest to another thread, at great cost.
inline constexpr size_t kChunkBytes = kMaxChunkBytes - 4096;
inline constexpr size_t kChunkPrefixBytes = 18;

struct ChunkPrefix {
  using Bytes = std::array<uint8_t, kChunkPrefixBytes>;

  Codec codec = Codec::kNone;
  uint32_t stored_bytes = 0;
  uint32_t raw_bytes = 0;
  uint64_t checksum = 0;

  Bytes Encode() const;
  static ChunkPrefix Decode(const Bytes& bytes);

  // The checksum covers the prefix and the chunk's place in its frame, then the stored bytes, which the caller adds.
  void StartChecksum(Hasher& hasher, uint64_t ordinal) const;
};

}  // namespace tensorfeed
