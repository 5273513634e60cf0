#pragma once

#include <array>
#include <chrono>
#include <functional>
#include <random>
#include <vector>

#include "codec/codec.h"
#include "common/error.h"
#include "element/value.h"

namespace tensorfeed::test {

using Bytes = std::vector<uint8_t>;
using Random = std::mt19937_64;

inline constexpr size_t kMiB = size_t{1} << 20;
inline constexpr std::array<Codec, 4> kCodecs = {Codec::kNone, Codec::kLz4, Codec::kZstd, Codec::kSnappy};

inline Span SpanOf(const Bytes& bytes) { return {bytes.data(), bytes.size()}; }
inline Bytes Copy(Span span) { return {span.data, span.data + span.size}; }

// Bytes that no codec can shrink, and bytes that each one can.
Bytes Noise(size_t size, uint64_t seed = 1);
Bytes Repetitive(size_t size, uint64_t seed = 1);

Value ArrayOf(const Bytes& bytes);
Value RandomValue(Random& random, int depth = 3);

// Bit for bit, and without the help of the encoder under test.
bool Same(const Value& a, const Value& b);

// The chunks of a value's frame, each in one piece.
std::vector<Bytes> ChunksOf(const Value& value, Codec codec);
Bytes Joined(const std::vector<Bytes>& pieces);

// kOk if the action throws nothing.
Code CodeThrownBy(const std::function<void()>& action);

// Only turns a hang into a failure.
inline constexpr std::chrono::seconds kPatience(60);

// Polls for something that another thread brings about.
bool Eventually(const std::function<bool()>& condition);

}  // namespace tensorfeed::test
