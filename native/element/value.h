#pragma once

#include <cstdint>
#include <string>
#include <variant>
#include <vector>

#include "common/dtype.h"
#include "element/buffer_pool.h"

namespace tensorfeed {

// An element may nest 64 deep; the rest is room for the messages and captured values that wrap one.
inline constexpr size_t kMaxDepth = 128;
inline constexpr size_t kMaxRank = 32;

struct Value;

struct Undefined {};
struct Null {};

struct BigInt {
  bool negative = false;
  std::vector<uint64_t> words;  // Least significant first.
};

struct Text {
  std::string bytes;
  bool utf16 = false;  // For JavaScript strings with unpaired surrogates, which UTF-8 cannot hold.
};

struct List {
  std::vector<Value> items;
};

struct Record {
  std::vector<Text> keys;
  std::vector<Value> items;
};

struct Array {
  DType dtype = DType::kUint8;
  std::vector<uint64_t> shape;
  std::vector<Buffer> buffers;  // One for a dtype of fixed width; one a value for bytes.
  std::vector<Text> strings;
};

// A nest of lists and records whose leaves are primitives and arrays.
struct Value {
  // The order is part of the frame format.
  std::variant<Undefined, Null, bool, double, BigInt, Text, List, Record, Array> content;
};

// About how much memory the value holds.
size_t BytesOf(const Value& value);

// The number of values in an array of this shape. Throws when it is past what memory could hold.
uint64_t CountOf(const std::vector<uint64_t>& shape);

}  // namespace tensorfeed
