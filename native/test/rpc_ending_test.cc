#include <thread>

#include "test/loopback.h"

namespace tensorfeed::test {
namespace {

using Ending = Loopback;

// What the client of a call sees when its server goes: which one depends on what reaches it first.
bool WasCutOff(Call& client) {
  const Code code = Outcome(client).code;
  return code == Code::kUnavailable || code == Code::kCancelled;
}

TEST_F(Ending, ACancellingReaderFreesItsBlockedSenderAndTheMemory) {
  const size_t live_before = BufferPool::Global().stats().live_bytes;
  auto [client, server] = Connect();
  {
    const Value value = ArrayOf(Noise(4 * kMiB));
    for (int i = 0; i < 100; ++i) server->Send(value);
  }
  Await(*client, Event::kReadable);
  client->Cancel();

  EXPECT_FALSE(Next(*client));
  EXPECT_EQ(Outcome(*client).code, Code::kCancelled);
  EXPECT_EQ(Outcome(*server).code, Code::kCancelled);
  Await(*server, Event::kWritable);
  EXPECT_FALSE(server->Send(Value{}));
  // A half-read frame and gRPC's share in a half-written one last as long as their calls.
  client.reset();
  server.reset();
  EXPECT_TRUE(Eventually([&] { return BufferPool::Global().stats().live_bytes <= live_before; }));
}

TEST_F(Ending, AServerCanCancel) {
  const auto [client, server] = Connect();
  server->Cancel();
  EXPECT_EQ(Outcome(*client).code, Code::kCancelled);
}

TEST_F(Ending, ACallCancelledAtAnyStageIsDestroyed) {
  const Value value = ArrayOf(Repetitive(3 * kMiB));
  std::vector<std::weak_ptr<Call>> calls;
  for (int stage = 0; stage < 60; ++stage) {
    const auto [client, server] = Connect();
    for (int i = 0; i < stage % 4; ++i) {
      client->Send(value, Codec::kLz4);
      server->Send(value);
    }
    if (stage % 5 == 0) server->Finish({});
    std::this_thread::sleep_for(std::chrono::microseconds(50 * stage));
    // As the addon does when it closes a call.
    for (Call* end : stage % 3 == 0 ? std::array{client.get(), server.get()} : std::array{server.get(), client.get()}) {
      end->Cancel();
    }
    calls.insert(calls.end(), {client, server});
  }
  for (int i = 0; i < 20; ++i) {
    const auto not_yet_begun = Open();
    not_yet_begun->Cancel();
    calls.push_back(not_yet_begun);
  }
  for (size_t i = 0; i < calls.size(); ++i) ASSERT_TRUE(Eventually([&] { return calls[i].expired(); })) << i;
}

TEST_F(Ending, StoppingCutsOffOpenCallsWhichOutliveTheServer) {
  const auto [idle_client, idle_server] = Connect();
  const auto [busy_client, busy_server] = Connect();
  const auto unaccepted = Open();
  const Value value = ArrayOf(Noise(4 * kMiB));
  for (int i = 0; i < 100; ++i) busy_server->Send(value);
  Await(*busy_client, Event::kReadable);
  server_.reset();

  EXPECT_TRUE(WasCutOff(*idle_client));
  EXPECT_TRUE(WasCutOff(*unaccepted));
  while (const auto message = Next(*busy_client)) EXPECT_TRUE(Same(std::get<Value>(*message), value));
  EXPECT_TRUE(WasCutOff(*busy_client));
  for (const auto& call : {idle_server, busy_server}) {
    EXPECT_NE(Outcome(*call).code, Code::kOk);
    EXPECT_FALSE(call->Send(value));
    call->Finish({});
    call->Cancel();
  }
}

TEST_F(Ending, StoppingGracefullyLetsOpenCallsFinishAndRefusesNewOnes) {
  auto [client, server] = Connect();
  std::thread stopper([&] { server_->Stop(kPatience); });
  EXPECT_TRUE(WasCutOff(*Open()));
  server->Send(Value{1.0});
  server->Finish({});
  EXPECT_TRUE(Next(*client));
  EXPECT_EQ(Outcome(*client).code, Code::kOk);
  server.reset();
  stopper.join();
}

TEST_F(Ending, ADeadAddressIsUnavailableUntilAServerIsBack) {
  const auto earlier = Connect().client;
  server_.reset();
  Outcome(*earlier);
  for (int attempt = 0; attempt < 3; ++attempt) {
    const auto call = Open();
    call->Send(Value{});
    EXPECT_FALSE(Next(*call));
    EXPECT_EQ(Outcome(*call).code, Code::kUnavailable);
  }
  server_ = std::make_unique<Server>(address_, kLivenessMs);
  const auto [client, server] = Connect();
  server->Finish({});
  EXPECT_EQ(Outcome(*client).code, Code::kOk);
}

TEST_F(Ending, APortInUseIsRefused) {
  EXPECT_EQ(CodeThrownBy([&] { Server(address_, kLivenessMs); }), Code::kUnavailable);
}

}  // namespace
}  // namespace tensorfeed::test
