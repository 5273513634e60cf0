#pragma once

#include <functional>
#include <vector>

#include "element/chunk.h"
#include "element/header.h"
#include "element/value.h"

namespace tensorfeed {

struct EncodedChunk {
  ChunkPrefix::Bytes prefix{};
  std::vector<Buffer> parts;  // Uncompressed, these are the value's own memory.
  size_t raw_bytes = 0;
  size_t stored_bytes = 0;
};

// Is shown some of the bytes that a chunk will hold.
using CodecChooser = std::function<Codec(Span sample)>;

// Cuts a value into chunks, one at a time, so that a frame of any size needs one chunk of extra memory.
class FrameEncoder {
 public:
  explicit FrameEncoder(const Value& value, const Placer& place = {});

  // How much travels in chunks.
  size_t bytes() const { return bytes_; }
  bool done() const { return next_part_ == parts_.size(); }
  EncodedChunk Next(const CodecChooser& choose);
  EncodedChunk Next(Codec codec);

 private:
  std::vector<Buffer> TakeParts();

  std::vector<Buffer> parts_;
  size_t bytes_ = 0;
  size_t next_part_ = 0;
  size_t part_offset_ = 0;
  bool head_travels_alone_ = false;
  uint64_t ordinal_ = 0;
  Hasher hasher_;
};

// A whole frame in one piece of memory.
Buffer EncodeFrame(const Value& value, Codec codec);

}  // namespace tensorfeed
