#include "test/support.h"

#include <algorithm>
#include <chrono>
#include <cstring>
#include <thread>

#include "element/frame_encoder.h"
#include "kernels/half.h"

namespace tensorfeed::test {
namespace {

Text RandomText(Random& random) {
  const bool utf16 = random() % 4 == 0;
  const Bytes bytes = Noise(random() % 100 * (utf16 ? 2 : 1), random());
  return {{bytes.begin(), bytes.end()}, utf16};
}

Buffer RandomBuffer(Random& random, size_t size) {
  return BufferPool::Global().Copy(SpanOf(random() % 2 == 0 ? Noise(size, random()) : Repetitive(size, random())));
}

Array RandomArray(Random& random) {
  Array array;
  array.dtype = static_cast<DType>(random() % kDTypes.size());
  size_t count = 1;
  for (size_t rank = random() % 4; rank > 0; --rank) count *= array.shape.emplace_back(random() % 7);
  if (array.dtype == DType::kString) {
    while (array.strings.size() < count) array.strings.push_back(RandomText(random));
  } else if (array.dtype == DType::kBytes) {
    while (array.buffers.size() < count) array.buffers.push_back(RandomBuffer(random, random() % 50));
  } else {
    array.buffers.push_back(RandomBuffer(random, count * InfoOf(array.dtype).width));
  }
  return array;
}

struct Equal {
  template <typename T>
  bool operator()(const std::vector<T>& a, const std::vector<T>& b) const {
    return std::equal(a.begin(), a.end(), b.begin(), b.end(), *this);
  }
  bool operator()(Undefined, Undefined) const { return true; }
  bool operator()(Null, Null) const { return true; }
  bool operator()(bool a, bool b) const { return a == b; }
  bool operator()(double a, double b) const { return BitCast<uint64_t>(a) == BitCast<uint64_t>(b); }
  bool operator()(const BigInt& a, const BigInt& b) const { return a.negative == b.negative && a.words == b.words; }
  bool operator()(const Text& a, const Text& b) const { return a.utf16 == b.utf16 && a.bytes == b.bytes; }
  bool operator()(const Value& a, const Value& b) const { return Same(a, b); }
  bool operator()(const List& a, const List& b) const { return (*this)(a.items, b.items); }
  bool operator()(const Record& a, const Record& b) const {
    return (*this)(a.keys, b.keys) && (*this)(a.items, b.items);
  }
  bool operator()(const Buffer& a, const Buffer& b) const {
    return a.size == b.size && std::memcmp(a.data(), b.data(), a.size) == 0;
  }
  bool operator()(const Array& a, const Array& b) const {
    return a.dtype == b.dtype && a.shape == b.shape && (*this)(a.buffers, b.buffers) && (*this)(a.strings, b.strings);
  }
};

}  // namespace

Bytes Noise(size_t size, uint64_t seed) {
  Bytes bytes(size);
  Random random(seed);
  for (size_t at = 0; at < size; at += sizeof(uint64_t)) {
    const uint64_t word = random();
    std::memcpy(bytes.data() + at, &word, std::min(sizeof word, size - at));
  }
  return bytes;
}

Bytes Repetitive(size_t size, uint64_t seed) {
  constexpr size_t kPhraseBytes = 48;
  constexpr size_t kPhrases = 4;
  const Bytes phrases = Noise(kPhraseBytes * kPhrases, seed);
  Bytes bytes(size);
  Random random(seed);
  for (size_t at = 0; at < size; at += kPhraseBytes) {
    std::memcpy(bytes.data() + at, &phrases[random() % kPhrases * kPhraseBytes], std::min(kPhraseBytes, size - at));
  }
  return bytes;
}

Value ArrayOf(const Bytes& bytes) {
  return {Array{DType::kUint8, {bytes.size()}, {BufferPool::Global().Copy(SpanOf(bytes))}, {}}};
}

Value RandomValue(Random& random, int depth) {
  constexpr std::array<uint64_t, 3> kAwkwardDoubles = {0x8000000000000000, 0x7FF0000000000001, 0xFFF8DEADBEEF0000};
  switch (random() % (depth > 0 ? 13 : 9)) {
    case 0:
      return {Undefined{}};
    case 1:
      return {Null{}};
    case 2:
      return {random() % 2 == 0};
    case 3:
      return {BitCast<double>(random() % 2 == 0 ? random() : kAwkwardDoubles[random() % kAwkwardDoubles.size()])};
    case 4:
      return {BigInt{random() % 2 == 0, {random(), random()}}};
    case 5:
      return {RandomText(random)};
    case 6:
    case 7:
    case 8:
      return {RandomArray(random)};
    default:
      break;
  }
  Record record;
  for (size_t left = random() % 5; left > 0; --left) {
    record.keys.push_back(RandomText(random));
    record.items.push_back(RandomValue(random, depth - 1));
  }
  return random() % 2 == 0 ? Value{std::move(record)} : Value{List{std::move(record.items)}};
}

bool Same(const Value& a, const Value& b) {
  const auto same_as_b = [&b](const auto& content) {
    return Equal{}(content, std::get<std::decay_t<decltype(content)>>(b.content));
  };
  return a.content.index() == b.content.index() && std::visit(same_as_b, a.content);
}

std::vector<Bytes> ChunksOf(const Value& value, Codec codec) {
  std::vector<Bytes> chunks;
  for (FrameEncoder encoder(value); !encoder.done();) {
    const EncodedChunk chunk = encoder.Next(codec);
    Bytes& bytes = chunks.emplace_back(chunk.prefix.begin(), chunk.prefix.end());
    for (const Buffer& part : chunk.parts) bytes.insert(bytes.end(), part.data(), part.data() + part.size);
  }
  return chunks;
}

Bytes Joined(const std::vector<Bytes>& pieces) {
  Bytes joined;
  for (const Bytes& piece : pieces) joined.insert(joined.end(), piece.begin(), piece.end());
  return joined;
}

Code CodeThrownBy(const std::function<void()>& action) {
  try {
    action();
    return Code::kOk;
  } catch (const Error& error) {
    return error.code();
  }
}

bool Eventually(const std::function<bool()>& condition) {
  const auto deadline = std::chrono::steady_clock::now() + kPatience;
  while (!condition()) {
    if (std::chrono::steady_clock::now() > deadline) return false;
    std::this_thread::sleep_for(std::chrono::milliseconds(1));
  }
  return true;
}

}  // namespace tensorfeed::test
