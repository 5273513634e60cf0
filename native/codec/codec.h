#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <string_view>

#include "common/span.h"

namespace tensorfeed {

// The numbers are part of the frame format.
enum class Codec : uint8_t { kNone, kLz4, kZstd, kSnappy };

std::optional<Codec> CodecNamed(std::string_view name);

// These work on one chunk at a time, so sizes are far below 2 GB.
size_t MaxCompressedSize(Codec codec, size_t raw_bytes);

// `out` has room for MaxCompressedSize. Gives the bytes written.
size_t Compress(Codec codec, Span raw, uint8_t* out);

// False unless the input is sound and gives exactly `raw_bytes`.
bool Decompress(Codec codec, Span packed, uint8_t* out, size_t raw_bytes);

}  // namespace tensorfeed
