#include <gtest/gtest.h>

#include "element/frame_decoder.h"
#include "element/frame_encoder.h"
#include "test/support.h"

namespace tensorfeed::test {
namespace {

class Frame : public testing::TestWithParam<Codec> {
 protected:
  static bool RoundTrips(const Value& value) { return Same(DecodeFrame(EncodeFrame(value, GetParam()).span()), value); }
};

INSTANTIATE_TEST_SUITE_P(Codecs, Frame, testing::ValuesIn(kCodecs));

// Each fragment is an allocation of its own, so that ASan sees a read past its end.
std::optional<Value> ConsumeCutAt(FrameDecoder& decoder, const Bytes& chunk, std::vector<size_t> cuts) {
  cuts.push_back(chunk.size());
  std::sort(cuts.begin(), cuts.end());
  std::vector<Bytes> pieces;
  size_t start = 0;
  for (const size_t cut : cuts) pieces.emplace_back(chunk.begin() + std::exchange(start, cut), chunk.begin() + cut);
  std::vector<Span> fragments;
  for (const Bytes& piece : pieces) fragments.push_back(SpanOf(piece));
  return decoder.Consume(fragments);
}

TEST_P(Frame, RoundTripsAnyNest) {
  for (uint64_t seed = 0; seed < 400; ++seed) {
    Random random(seed);
    ASSERT_TRUE(RoundTrips(RandomValue(random))) << "seed " << seed;
  }
}

TEST_P(Frame, RoundTripsAtTheEdgesOfChunks) {
  for (const size_t edge : {size_t{64} << 10, kChunkBytes, 2 * kChunkBytes}) {
    for (const size_t size : {edge - 1, edge, edge + 1}) {
      EXPECT_TRUE(RoundTrips(ArrayOf(Repetitive(size)))) << size;
      EXPECT_TRUE(RoundTrips(ArrayOf(Noise(size)))) << size;
    }
  }
}

TEST_P(Frame, RoundTripsAHeaderOfSeveralChunks) {
  const Bytes text = Repetitive(2 * kChunkBytes + 5);
  for (const size_t body : {size_t{10}, kChunkBytes + 10}) {
    EXPECT_TRUE(RoundTrips({List{{{Text{{text.begin(), text.end()}}}, ArrayOf(Noise(body))}}})) << body;
  }
}

TEST_P(Frame, RoundTripsManyArraysThatStraddleChunks) {
  List list;
  for (uint64_t i = 0; i < 500; ++i) list.items.push_back(ArrayOf(Repetitive(i % 7 == 0 ? 0 : 5001, i)));
  EXPECT_TRUE(RoundTrips({std::move(list)}));
}

TEST_P(Frame, DecodesAChunkCutAtEveryPoint) {
  const Value value{Record{{{"x"}, {"y"}}, {ArrayOf(Repetitive(600)), ArrayOf(Noise(30))}}};
  const Bytes chunk = ChunksOf(value, GetParam()).at(0);
  FrameDecoder decoder;
  std::vector<size_t> everywhere;
  for (size_t cut = 0; cut <= chunk.size(); ++cut) {
    ASSERT_TRUE(Same(ConsumeCutAt(decoder, chunk, {cut}).value(), value)) << cut;
    everywhere.push_back(cut);
  }
  EXPECT_TRUE(Same(ConsumeCutAt(decoder, chunk, everywhere).value(), value));
}

TEST_P(Frame, DecodesAStreamOfFragmentedFrames) {
  Random random(7);
  FrameDecoder decoder;
  for (int i = 0; i < 8; ++i) {
    const Value value{List{{RandomValue(random), ArrayOf(Repetitive(random() % (3 * kMiB))), RandomValue(random)}}};
    std::optional<Value> decoded;
    for (const Bytes& chunk : ChunksOf(value, GetParam())) {
      ASSERT_FALSE(decoded) << "a value came before its last chunk";
      decoded = ConsumeCutAt(decoder, chunk, {random() % kChunkPrefixBytes, random() % chunk.size()});
      EXPECT_EQ(decoder.in_frame(), !decoded);
    }
    ASSERT_TRUE(Same(decoded.value(), value));
  }
}

TEST_P(Frame, CompressesOnlyWhatShrinks) {
  const size_t plain = EncodeFrame(ArrayOf(Noise(kMiB)), Codec::kNone).size;
  EXPECT_EQ(EncodeFrame(ArrayOf(Noise(kMiB)), GetParam()).size, plain);
  EXPECT_EQ(EncodeFrame(ArrayOf(Repetitive(kMiB)), GetParam()).size < plain / 2, GetParam() != Codec::kNone);
}

TEST_P(Frame, GivesEachArrayAlignedMemoryOfItsOwn) {
  const Value value{List{{ArrayOf(Noise(3)), ArrayOf(Noise(5)), ArrayOf(Repetitive(100001))}}};
  const Value decoded = DecodeFrame(EncodeFrame(value, GetParam()).span());
  for (const Value& item : std::get<List>(decoded.content).items) {
    const Buffer& buffer = std::get<Array>(item.content).buffers.at(0);
    EXPECT_EQ(reinterpret_cast<uintptr_t>(buffer.data()) % 64, 0U);
    EXPECT_EQ(buffer.memory.use_count(), 1);
  }
}

TEST(FrameEncoder, DoesNotCopyAnUncompressedBody) {
  const Value value = ArrayOf(Noise(2 * kChunkBytes));
  const uint8_t* body = std::get<Array>(value.content).buffers[0].data();
  FrameEncoder encoder(value);
  encoder.Next(Codec::kNone);
  EXPECT_EQ(encoder.Next(Codec::kNone).parts.at(0).data(), body);
  EXPECT_EQ(encoder.Next(Codec::kNone).parts.at(0).data(), body + kChunkBytes);
  EXPECT_TRUE(encoder.done());
}

TEST(Fingerprint, FollowsContentsAndStructure) {
  const Value value = ArrayOf(Noise(8));
  Value reshaped = value;
  std::get<Array>(reshaped.content).shape = {2, 4};
  EXPECT_EQ(Fingerprint(value), Fingerprint(ArrayOf(Noise(8))));
  EXPECT_NE(Fingerprint(value), Fingerprint(ArrayOf(Noise(8, 2))));
  EXPECT_NE(Fingerprint(value), Fingerprint(reshaped));
  EXPECT_NE(Fingerprint({0.0}), Fingerprint({-0.0}));
}

}  // namespace
}  // namespace tensorfeed::test
