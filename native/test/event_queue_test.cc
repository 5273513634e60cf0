#include "rpc/event_queue.h"

#include <grpcpp/alarm.h>
#include <gtest/gtest.h>

#include <chrono>
#include <future>
#include <thread>

#include "rpc/settings.h"
#include "test/loopback.h"

namespace tensorfeed::test {
namespace {

void Post(EventQueue& events, grpc::Alarm& alarm, EventQueue::Completion completion) {
  const auto set = [&](void* tag) { alarm.Set(events.queue(), gpr_inf_past(GPR_CLOCK_MONOTONIC), tag); };
  ASSERT_TRUE(events.Start(set, std::move(completion)));
}

class EventQueueTest : public testing::TestWithParam<unsigned> {};

TEST_P(EventQueueTest, GoesOnBesideALongCompletion) {
  PrepareTransport();
  EventQueue events(std::make_unique<grpc::CompletionQueue>(), GetParam());
  // After the longer pauses, a thread that stands by has gone to sleep.
  for (const int pause_ms : {0, 150, 0, 150}) {
    std::this_thread::sleep_for(std::chrono::milliseconds(pause_ms));
    grpc::Alarm first;
    grpc::Alarm second;
    const auto second_ran = std::make_shared<std::promise<void>>();
    const auto overtaken = std::make_shared<std::promise<bool>>();
    std::future<bool> outcome = overtaken->get_future();
    Post(events, first, [&, second_ran, overtaken](bool /*ok*/) {
      const std::future<void> ran = second_ran->get_future();
      Post(events, second, [second_ran](bool /*ok*/) { second_ran->set_value(); });
      overtaken->set_value(ran.wait_for(kPatience) == std::future_status::ready);
    });
    ASSERT_TRUE(outcome.get());
  }
}

TEST_P(EventQueueTest, ClosingWaitsForALongCompletion) {
  PrepareTransport();
  EventQueue events(std::make_unique<grpc::CompletionQueue>(), GetParam());
  grpc::Alarm alarm;
  bool done = false;
  Post(events, alarm, [&](bool /*ok*/) {
    std::this_thread::sleep_for(std::chrono::milliseconds(150));
    done = true;
  });
  events.Close();
  EXPECT_TRUE(done);
  EXPECT_FALSE(events.Start([](void* /*tag*/) { FAIL(); }, [](bool /*ok*/) {}));
}

INSTANTIATE_TEST_SUITE_P(Threads, EventQueueTest, testing::Values(1U, 2U, 4U));

}  // namespace
}  // namespace tensorfeed::test
