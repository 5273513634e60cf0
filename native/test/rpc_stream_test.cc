#include <atomic>

#include "test/loopback.h"

namespace tensorfeed::test {
namespace {

using Stream = Loopback;

Value NextValue(Call& call) { return std::get<Value>(Next(call).value()); }

TEST_F(Stream, CarriesMessagesBothWaysAndThenAStatus) {
  const auto client = Open(Incoming::kMessages);
  const std::vector<Bytes> messages = {{1, 2, 3}, {}, Noise(5 * kMiB)};
  for (const Bytes& message : messages) client->Send(BufferOf(message));
  client->Finish({});

  const auto [server, method, peer] = Accept();
  EXPECT_EQ(method, "/test.Service/Method");
  server->Listen(Incoming::kMessages, kMiB);
  while (std::optional<Message> message = Next(*server)) server->Send(std::move(*message));
  server->Finish({Code::kNotFound, "no caf\xC3\xA9\nhere"});
  EXPECT_FALSE(server->Send(BufferOf({4})));

  for (const Bytes& message : messages) EXPECT_TRUE(Copy(std::get<Buffer>(Next(*client).value()).span()) == message);
  EXPECT_FALSE(Next(*client));
  EXPECT_EQ(Outcome(*client).code, Code::kNotFound);
  EXPECT_EQ(Outcome(*client).message, "no caf\xC3\xA9\nhere");
  EXPECT_EQ(Outcome(*server).code, Code::kNotFound);
}

TEST_F(Stream, ALongStatusKeepsItsCodeAndItsStart) {
  const auto [client, server] = Connect();
  std::string message = "x";
  while (message.size() < 100000) message += "\xE2\x82\xAC";
  server->Finish({Code::kInvalidArgument, message});
  const Status status = Outcome(*client);
  EXPECT_EQ(status.code, Code::kInvalidArgument);
  EXPECT_EQ(status.message.substr(0, 1000), message.substr(0, 1000));
  EXPECT_EQ(status.message.substr(status.message.size() - 6), "\xE2\x82\xAC...");
}

TEST_F(Stream, CarriesFramesInOrderUnderEveryCodec) {
  const auto [client, server] = Connect();
  Random random(5);
  std::vector<Value> values;
  for (size_t i = 0; i < 200; ++i) {
    values.push_back(i % 21 == 0 ? ArrayOf(Repetitive(3 * kMiB, i)) : RandomValue(random));
    const std::optional<Codec> codec = i % 5 < kCodecs.size() ? std::optional(kCodecs[i % 5]) : std::nullopt;
    client->Send(values.back(), codec);
    server->Send(values.back(), codec);
  }
  for (const Value& value : values) {
    ASSERT_TRUE(Same(NextValue(*server), value));
    ASSERT_TRUE(Same(NextValue(*client), value));
  }
  server->Finish({});
  EXPECT_EQ(Outcome(*client).code, Code::kOk);
}

TEST_F(Stream, CarriesAFrameLargerThanAnyMessageMayBe) {
  const auto [client, server] = Connect();
  const Value value = ArrayOf(Noise(80 * kMiB + 1));
  server->Send(value);
  server->Finish({});
  EXPECT_TRUE(Same(NextValue(*client), value));
  EXPECT_EQ(Outcome(*client).code, Code::kOk);
}

TEST_F(Stream, AReaderThatStopsHoldsUpItsSenderAndNoOtherCall) {
  const auto [client, server] = Connect();
  const auto [other_client, other_server] = Connect();
  const Value value = ArrayOf(Noise(kMiB));

  // Round trips on the same connection stand in for a clock: a sender that is not held up gets on during them.
  constexpr int kIdleRoundTrips = 200;
  constexpr int kMostInFlight = 128;
  int sent = 0;
  std::shared_ptr<std::atomic<bool>> writable;
  for (int idle = 0; idle < kIdleRoundTrips; ++idle) {
    if (!writable || *writable) {
      ASSERT_LT(sent++, kMostInFlight);
      server->Send(value);
      writable = std::make_shared<std::atomic<bool>>(false);
      server->Watch(Event::kWritable, [writable] { *writable = true; });
      idle = 0;
    }
    other_client->Send(Value{});
    other_server->Send(NextValue(*other_server));
    NextValue(*other_client);
  }

  for (int i = 0; i < sent; ++i) ASSERT_TRUE(Same(NextValue(*client), value));
  EXPECT_TRUE(Eventually([&] { return writable->load(); }));
}

TEST_F(Stream, ADamagedOrCutFrameEndsTheCallAsDataLoss) {
  const Bytes first_of_several = ChunksOf(ArrayOf(Noise(kMiB)), Codec::kNone).at(0);
  for (const Bytes& chunk : {Noise(100), Bytes{}, first_of_several}) {
    for (const bool upwards : {true, false}) {
      const auto [client, server] = Connect();
      Call& sender = upwards ? *client : *server;
      sender.Send(BufferOf(chunk));
      sender.Finish({});
      EXPECT_FALSE(Next(upwards ? *server : *client));
      EXPECT_EQ(Outcome(*client).code, Code::kDataLoss) << chunk.size() << " bytes, upwards: " << upwards;
    }
  }
}

}  // namespace
}  // namespace tensorfeed::test
