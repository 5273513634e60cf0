#include "codec/auto_codec.h"

#include <gtest/gtest.h>

#include "codec/link_meter.h"
#include "test/support.h"

namespace tensorfeed::test {
namespace {

TEST(FastestCodec, CompressesHarderAsTheLinkSlows) {
  const std::vector<Trial> trials = {{Codec::kLz4, 0.5, 1 / 500e6}, {Codec::kZstd, 0.3, 1 / 150e6}};
  EXPECT_EQ(FastestCodec(trials, 1250e6), Codec::kNone);
  EXPECT_EQ(FastestCodec(trials, 125e6), Codec::kLz4);
  EXPECT_EQ(FastestCodec(trials, 12e6), Codec::kZstd);
}

TEST(FastestCodec, WantsAClearGain) {
  EXPECT_EQ(FastestCodec({{Codec::kLz4, 0.95, 0}}, 1e6), Codec::kNone);
  EXPECT_EQ(FastestCodec({{Codec::kLz4, 0.85, 0}}, 1e6), Codec::kLz4);
  EXPECT_EQ(FastestCodec({}, 1e6), Codec::kNone);
}

// So slow that a choice rests on sizes alone, however long the trials take.
constexpr double kSlowLink = 1;

TEST(AutoCodec, CompressesOnlyCompressibleDataOnALinkKnownToBeSlow) {
  const Bytes data = Repetitive(kMiB);
  EXPECT_NE(AutoCodec().Choose(SpanOf(data), kSlowLink), Codec::kNone);
  EXPECT_EQ(AutoCodec().Choose(SpanOf(data), 4e9), Codec::kNone);
  EXPECT_EQ(AutoCodec().Choose(SpanOf(data), std::nullopt), Codec::kNone);
  EXPECT_EQ(AutoCodec().Choose(SpanOf(Noise(kMiB)), kSlowLink), Codec::kNone);
}

TEST(AutoCodec, FollowsDataThatChangesWithoutTryingEveryChunk) {
  const Bytes noise = Noise(kMiB);
  const Bytes repetitive = Repetitive(kMiB);
  AutoCodec policy;
  Codec choice = policy.Choose(SpanOf(noise), kSlowLink);
  EXPECT_EQ(policy.Choose(SpanOf(repetitive), kSlowLink), Codec::kNone);
  for (int i = 0; i < 64; ++i) choice = policy.Choose(SpanOf(repetitive), kSlowLink);
  EXPECT_NE(choice, Codec::kNone);
  for (int i = 0; i < 64; ++i) choice = policy.Choose(SpanOf(noise), kSlowLink);
  EXPECT_EQ(choice, Codec::kNone);
}

// A link on a clock of its own.
class MeteredLink : public testing::Test {
 protected:
  void Write(int count, double bytes_per_second, size_t bytes = kMiB) {
    for (int i = 0; i < count; ++i) {
      meter_.WriteStarted(now_);
      now_ += bytes / bytes_per_second;
      meter_.WriteFinished(now_, bytes);
    }
  }
  double Rate() { return meter_.BytesPerSecond(now_).value_or(0); }

  LinkMeter meter_;
  double now_ = 100;
};

TEST_F(MeteredLink, SaysNothingFromSmallOrFewWrites) {
  Write(100, 1e3, 100);
  Write(1, 1e8);
  EXPECT_EQ(meter_.BytesPerSecond(now_), std::nullopt);
}

TEST_F(MeteredLink, LeavesOutTheTimeBetweenWrites) {
  for (int i = 0; i < 20; ++i, now_ += 0.5) Write(1, 1e8);
  EXPECT_NEAR(Rate(), 1e8, 1e3);
}

TEST_F(MeteredLink, CountsOverlappingWritesOnce) {
  for (int i = 0; i < 20; ++i) {
    meter_.WriteStarted(now_);
    Write(1, 1e8);
    meter_.WriteFinished(now_ += kMiB / 1e8, kMiB);
  }
  EXPECT_NEAR(Rate(), 1e8, 1e3);
}

TEST_F(MeteredLink, DoesNotTakeOnePauseForASlowLink) {
  Write(20, 4e9);
  Write(1, 1e6);
  Write(20, 4e9);
  EXPECT_NEAR(Rate(), 4e9, 1e6);
}

TEST_F(MeteredLink, RemembersASlowLinkForAWhile) {
  Write(20, 1e7);
  Write(40, 4e9);
  EXPECT_NEAR(Rate(), 1e7, 1e3);
  now_ += 10;
  EXPECT_NEAR(Rate(), 4e9, 1e6);
}

}  // namespace
}  // namespace tensorfeed::test
