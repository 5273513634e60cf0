#include <gtest/gtest.h>

#include <map>

#include "element/frame_decoder.h"
#include "test/support.h"

namespace tensorfeed::test {
namespace {

Code Outcome(const Bytes& frame) {
  return CodeThrownBy([&] { DecodeFrame(SpanOf(frame)); });
}

class DamagedFrame : public testing::TestWithParam<Codec> {
 protected:
  const Bytes small_ = Joined(ChunksOf({List{{{Text{"label"}}, ArrayOf(Repetitive(400))}}}, GetParam()));
  static std::vector<Bytes> Large() { return ChunksOf(ArrayOf(Repetitive(3 * kChunkBytes)), GetParam()); }
};

INSTANTIATE_TEST_SUITE_P(Codecs, DamagedFrame, testing::ValuesIn(kCodecs));

TEST_P(DamagedFrame, AnyFlippedBitIsDataLoss) {
  ASSERT_EQ(Outcome(small_), Code::kOk);
  for (size_t bit = 0; bit < small_.size() * 8; ++bit) {
    Bytes damaged = small_;
    damaged[bit / 8] ^= 1U << (bit % 8);
    ASSERT_EQ(Outcome(damaged), Code::kDataLoss) << "bit " << bit;
  }
}

TEST_P(DamagedFrame, AFlippedBitInAnyChunkOfAnArrayIsDataLoss) {
  const Bytes large = Joined(Large());
  for (size_t step = 1; step <= 20; ++step) {
    Bytes damaged = large;
    damaged[(large.size() - 1) * step / 20] ^= 1U;
    ASSERT_EQ(Outcome(damaged), Code::kDataLoss) << step;
  }
}

TEST_P(DamagedFrame, AnyTruncationIsDataLoss) {
  for (size_t size = 0; size < small_.size(); ++size) {
    const Bytes cut(small_.begin(), small_.begin() + size);
    ASSERT_EQ(Outcome(cut), Code::kDataLoss) << size;
    ASSERT_EQ(CodeThrownBy([&] { FrameDecoder().Consume({SpanOf(cut)}); }), Code::kDataLoss) << size;
  }
}

TEST_P(DamagedFrame, AnythingAfterTheEndIsDataLoss) {
  EXPECT_EQ(Outcome(Joined({small_, {0}})), Code::kDataLoss);
  EXPECT_EQ(Outcome(Joined({small_, small_})), Code::kDataLoss);
}

TEST_P(DamagedFrame, LostRepeatedOrReorderedChunksAreDataLoss) {
  const std::vector<Bytes> chunks = Large();
  ASSERT_EQ(chunks.size(), 4U);
  const auto outcome_of = [&](const std::vector<size_t>& order) {
    std::vector<Bytes> picked;
    for (const size_t index : order) picked.push_back(chunks[index]);
    return Outcome(Joined(picked));
  };
  ASSERT_EQ(outcome_of({0, 1, 2, 3}), Code::kOk);
  for (const auto& order : std::vector<std::vector<size_t>>{
           {0}, {0, 1, 2}, {1, 2, 3}, {0, 1, 3}, {0, 2, 1, 3}, {1, 0, 2, 3}, {0, 1, 1, 3}, {0, 1, 2, 3, 3}}) {
    EXPECT_EQ(outcome_of(order), Code::kDataLoss) << testing::PrintToString(order);
  }
}

// What follows has valid checksums, so that it reaches the parsers behind them.

Bytes ForgeChunk(const Bytes& stored, Codec codec, size_t raw_bytes) {
  ChunkPrefix prefix{codec, static_cast<uint32_t>(stored.size()), static_cast<uint32_t>(raw_bytes)};
  Hasher hasher;
  prefix.StartChecksum(hasher, 0);
  hasher.Update(SpanOf(stored));
  prefix.checksum = hasher.Digest();
  const ChunkPrefix::Bytes encoded = prefix.Encode();
  return Joined({{encoded.begin(), encoded.end()}, stored});
}

Bytes ForgeFrame(Preamble preamble, const Bytes& rest) {
  const Bytes raw = Joined({Copy({reinterpret_cast<const uint8_t*>(&preamble), sizeof preamble}), rest});
  return ForgeChunk(raw, Codec::kNone, raw.size());
}

Bytes ForgeFrame(const Bytes& header, const Bytes& body = {}) {
  return ForgeFrame(Preamble{header.size(), body.size()}, Joined({header, body}));
}

Bytes Varints(const std::vector<uint64_t>& numbers) {
  Bytes bytes;
  for (uint64_t number : numbers) {
    for (; number >= 0x80; number >>= 7) bytes.push_back(number | 0x80);
    bytes.push_back(number);
  }
  return bytes;
}

enum : uint64_t { kNull = 1, kNumber = 3, kBigInt, kText, kList, kRecord, kArray };
enum : uint64_t { kUint8 = 2, kFloat64 = 12, kString = 14, kBytes };
constexpr uint64_t kHuge = uint64_t{1} << 40;

TEST(ForgedFrame, ASoundHeaderIsAccepted) {
  const Bytes frame = ForgeFrame(Varints({kArray, kUint8, 1, 3}), {7, 8, 9});
  EXPECT_TRUE(Same(DecodeFrame(SpanOf(frame)), ArrayOf({7, 8, 9})));
}

TEST(ForgedFrame, AnImpossibleHeaderIsDataLoss) {
  const std::vector<std::vector<uint64_t>> headers = {
      {},
      {99},
      {kNull, kNull},
      {kNumber, 0},
      {kBigInt, kHuge},
      {kText, kHuge},
      {kText, UINT64_MAX - 1},
      {kText, 3, 'a'},
      {kList, kHuge},
      {kList, 2, kNull},
      {kRecord, kHuge},
      {kArray, kDTypes.size(), 1, 0},
      {kArray, kUint8, kHuge},
      {kArray, kUint8, 1, kHuge},
      {kArray, kUint8, 2, uint64_t{1} << 32, uint64_t{1} << 32},
      {kArray, kUint8, 2, 0, UINT64_MAX},
      {kArray, kFloat64, 1, uint64_t{1} << 61},
      {kArray, kString, 1, kHuge},
      {kArray, kBytes, 1, kHuge},
      {kArray, kBytes, 1, 1, kHuge},
  };
  for (const auto& header : headers) {
    EXPECT_EQ(Outcome(ForgeFrame(Varints(header))), Code::kDataLoss) << testing::PrintToString(header);
  }
  EXPECT_EQ(Outcome(ForgeFrame(Joined({{kList}, Bytes(11, 0x80), {0}}))), Code::kDataLoss);
}

TEST(ForgedFrame, ABodyOfTheWrongSizeIsDataLoss) {
  const Bytes header = Varints({kArray, kUint8, 1, 3});
  EXPECT_EQ(Outcome(ForgeFrame(header, Bytes(2))), Code::kDataLoss);
  EXPECT_EQ(Outcome(ForgeFrame(header, Bytes(4))), Code::kDataLoss);
  EXPECT_EQ(Outcome(ForgeFrame(Preamble{header.size(), 3}, Joined({header, Bytes(4)}))), Code::kDataLoss);
}

TEST(ForgedFrame, DepthAndRankAreLimited) {
  const auto nested = [](size_t depth) {
    return ForgeFrame(Joined({Joined(std::vector<Bytes>(depth, {kList, 1})), {kNull}}));
  };
  EXPECT_EQ(Outcome(nested(kMaxDepth)), Code::kOk);
  EXPECT_EQ(Outcome(nested(kMaxDepth + 1)), Code::kDataLoss);
  EXPECT_EQ(Outcome(nested(100000)), Code::kDataLoss);

  const auto of_rank = [](size_t rank) { return ForgeFrame(Joined({Varints({kArray, kUint8, rank}), Bytes(rank)})); };
  EXPECT_EQ(Outcome(of_rank(kMaxRank)), Code::kOk);
  EXPECT_EQ(Outcome(of_rank(kMaxRank + 1)), Code::kDataLoss);
}

TEST(ForgedFrame, AHugeClaimAllocatesNothing) {
  const uint64_t claimed = 512 * kMiB;
  const Bytes header = Varints({kArray, kUint8, 1, claimed});
  const Bytes frame = ForgeFrame(Preamble{header.size(), claimed}, header);
  const auto pooled = [] { return BufferPool::Global().stats().live_bytes + BufferPool::Global().stats().idle_bytes; };
  const size_t before = pooled();
  EXPECT_EQ(Outcome(frame), Code::kDataLoss);
  // In a stream the rest may be still to come, so only the ceiling can refuse it.
  EXPECT_EQ(CodeThrownBy([&] { FrameDecoder(claimed).Consume({SpanOf(frame)}); }), Code::kResourceExhausted);
  EXPECT_LE(pooled(), before);

  for (const Preamble preamble : {Preamble{kHuge, 0}, Preamble{1, kHuge}, Preamble{2, UINT64_MAX}}) {
    EXPECT_EQ(Outcome(ForgeFrame(preamble, {kNull})), Code::kDataLoss);
  }
}

// Whatever comes of a mutation, it is a value or DATA_LOSS, and the sanitizers stay silent.
void ExpectMutationsAreSafe(const std::function<Bytes(Random&)>& mutant) {
  std::map<Code, int> outcomes;
  for (uint64_t seed = 0; seed < 2000; ++seed) {
    Random random(seed);
    const Code code = Outcome(mutant(random));
    ASSERT_TRUE(code == Code::kOk || code == Code::kDataLoss) << "seed " << seed;
    ++outcomes[code];
  }
  EXPECT_EQ(outcomes.size(), 2U) << "the mutations should reach both ends";
}

Bytes Mutated(Bytes bytes, Random& random) {
  for (size_t left = 1 + random() % 3; left > 0; --left) bytes[random() % bytes.size()] = random() >> random() % 64;
  return bytes;
}

Bytes RawBytesOf(const Value& value) {
  const Bytes chunk = ChunksOf(value, Codec::kNone).at(0);
  return {chunk.begin() + kChunkPrefixBytes, chunk.end()};
}

TEST_P(DamagedFrame, MutationsBehindAValidChecksumAreSafe) {
  const Codec codec = GetParam();
  ExpectMutationsAreSafe([codec](Random& random) {
    const Bytes raw = RawBytesOf(codec == Codec::kNone ? RandomValue(random, 1) : ArrayOf(Repetitive(2000, random())));
    Bytes stored(MaxCompressedSize(codec, raw.size()));
    stored.resize(Compress(codec, SpanOf(raw), stored.data()));
    return ForgeChunk(Mutated(stored, random), codec, raw.size());
  });
}

// Stored frames, and those from Python, have chunks of the full size.
TEST(ForgedFrame, AChunkMayBeLongerThanTheEncoderMakesIt) {
  const Value value = ArrayOf(Noise(kMaxChunkBytes - 100));
  Bytes raw;
  for (const Bytes& chunk : ChunksOf(value, Codec::kNone)) {
    raw.insert(raw.end(), chunk.begin() + kChunkPrefixBytes, chunk.end());
  }
  ASSERT_GT(raw.size(), kChunkBytes);
  EXPECT_TRUE(Same(DecodeFrame(SpanOf(ForgeChunk(raw, Codec::kNone, raw.size()))), value));
}

TEST_P(DamagedFrame, AChunkThatLiesAboutItsRawSizeIsDataLoss) {
  const Bytes stored(small_.begin() + kChunkPrefixBytes, small_.end());
  ChunkPrefix::Bytes prefix{};
  std::copy_n(small_.begin(), prefix.size(), prefix.begin());
  const size_t raw_bytes = ChunkPrefix::Decode(prefix).raw_bytes;
  ASSERT_EQ(Outcome(ForgeChunk(stored, GetParam(), raw_bytes)), Code::kOk);
  for (const size_t claimed : {size_t{0}, raw_bytes - 1, raw_bytes + 1, kMaxChunkBytes + 1, size_t{UINT32_MAX}}) {
    EXPECT_EQ(Outcome(ForgeChunk(stored, GetParam(), claimed)), Code::kDataLoss) << claimed;
  }
}

}  // namespace
}  // namespace tensorfeed::test
