#pragma once

#include <cstddef>
#include <cstdint>

#include "common/span.h"

// The loops of Parquet and Arrow that run for every value. Each throws kDataLoss for damaged input.
namespace tensorfeed::columns {

// Reads `count` numbers of `bit_width` bits in Parquet's mix of runs and packed groups. Of levels, it gives the least.
uint32_t DecodeHybrid(Span input, int bit_width, uint8_t* out, size_t count);
void DecodeHybrid(Span input, int bit_width, uint32_t* out, size_t count);

// False unless the input is a sound LZ4 frame of exactly `raw_bytes`.
bool DecompressLz4Frame(Span packed, uint8_t* out, size_t raw_bytes);

}  // namespace tensorfeed::columns
