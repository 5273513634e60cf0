#include "element/value.h"

#include <algorithm>

#include "common/error.h"

namespace tensorfeed {

size_t BytesOf(const Value& value) {
  size_t bytes = sizeof(Value);
  if (const auto* text = std::get_if<Text>(&value.content)) {
    bytes += text->bytes.size();
  } else if (const auto* list = std::get_if<List>(&value.content)) {
    for (const Value& item : list->items) bytes += BytesOf(item);
  } else if (const auto* record = std::get_if<Record>(&value.content)) {
    for (const Text& key : record->keys) bytes += sizeof(Text) + key.bytes.size();
    for (const Value& item : record->items) bytes += BytesOf(item);
  } else if (const auto* array = std::get_if<Array>(&value.content)) {
    for (const Buffer& buffer : array->buffers) bytes += sizeof(Buffer) + buffer.size;
    for (const Text& string : array->strings) bytes += sizeof(Text) + string.bytes.size();
  }
  return bytes;
}

uint64_t CountOf(const std::vector<uint64_t>& shape) {
  constexpr uint64_t kMaxCount = uint64_t{1} << 53;
  const bool empty = std::find(shape.begin(), shape.end(), 0) != shape.end();
  uint64_t count = empty ? 0 : 1;
  for (const uint64_t length : shape) {
    if (length >= kMaxCount || __builtin_mul_overflow(count, length, &count) || count >= kMaxCount) {
      throw Error(Code::kDataLoss, "Damaged frame: an array's shape is too large to be real");
    }
  }
  return count;
}

}  // namespace tensorfeed
