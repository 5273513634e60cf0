#pragma once

#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "element/chunk.h"
#include "element/header.h"
#include "element/value.h"

namespace tensorfeed {

// This machine's memory, which no frame can exceed.
uint64_t DefaultMaxFrameBytes();

// Rebuilds frames from their chunks, copying each array's bytes once, into pooled memory. Damage throws DATA_LOSS,
// and a frame past the ceiling RESOURCE_EXHAUSTED; the decoder is then of no further use.
class FrameDecoder {
 public:
  explicit FrameDecoder(uint64_t max_frame_bytes = DefaultMaxFrameBytes()) : max_frame_bytes_(max_frame_bytes) {}

  // Takes one chunk, in any number of fragments. Gives the value when the chunk was its frame's last.
  std::optional<Value> Consume(std::vector<Span> fragments);

  bool in_frame() const { return ordinal_ > 0; }

  // Lowers the ceiling. A refusal ends with `advice`.
  void Limit(uint64_t max_frame_bytes, std::string advice);

  // Without this, a frame that names a slot is damaged.
  void FetchWith(Fetcher fetch) { fetch_ = std::move(fetch); }

  // For the next frame, when its size is known from elsewhere: a claim of more is damage.
  void ExpectAtMost(uint64_t raw_bytes) { expected_bytes_ = raw_bytes; }

 private:
  void Inflate(const ChunkPrefix& prefix, const std::vector<Span>& fragments);
  void Accept(Span bytes);
  void AcceptHead(Span& bytes);
  void AdvanceBody(size_t bytes);

  uint64_t max_frame_bytes_;
  std::string advice_;
  Fetcher fetch_;
  std::optional<uint64_t> expected_bytes_;
  Hasher hasher_;
  uint64_t ordinal_ = 0;
  std::string head_;
  std::optional<Preamble> preamble_;
  std::optional<Value> value_;
  std::vector<Buffer> body_;
  size_t next_buffer_ = 0;
  size_t buffer_offset_ = 0;
};

// Reads exactly one frame from one piece of memory.
Value DecodeFrame(Span frame);

}  // namespace tensorfeed
