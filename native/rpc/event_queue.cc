#include "rpc/event_queue.h"

#include <chrono>
#include <utility>

namespace tensorfeed {
namespace {

constexpr std::chrono::milliseconds kStall(25);

void Complete(void* tag, bool ok) {
  (*std::unique_ptr<EventQueue::Completion>(static_cast<EventQueue::Completion*>(tag)))(ok);
}

}  // namespace

EventQueue::EventQueue(std::unique_ptr<grpc::CompletionQueue> queue, unsigned threads) : queue_(std::move(queue)) {
  if (threads == 1) {
    threads_.emplace_back([this] { ServeAlone(); });
    threads_.emplace_back([this] { StandBy(); });
  }
  while (threads_.size() < threads) threads_.emplace_back([this] { Serve(); });
}

EventQueue::~EventQueue() { Close(); }

bool EventQueue::Start(const std::function<void(void* tag)>& operation, Completion completion) {
  const std::shared_lock lock(gate_);
  if (closed_) return false;
  operation(std::make_unique<Completion>(std::move(completion)).release());
  return true;
}

void EventQueue::Close() {
  {
    const std::unique_lock lock(gate_);
    if (std::exchange(closed_, true)) return;
  }
  queue_->Shutdown();
  for (std::thread& thread : threads_) thread.join();
}

void EventQueue::Serve() {
  void* tag = nullptr;
  bool ok = false;
  while (queue_->Next(&tag, &ok)) Complete(tag, ok);
}

void EventQueue::ServeAlone() {
  void* tag = nullptr;
  bool ok = false;
  while (queue_->Next(&tag, &ok)) {
    ++step_;
    if (standby_sleeps_) {
      const std::lock_guard lock(standby_mutex_);
      standby_sleeps_ = false;
      standby_wake_.notify_one();
    }
    Complete(tag, ok);
    ++step_;
  }
  const std::lock_guard lock(standby_mutex_);
  drained_ = true;
  standby_wake_.notify_one();
}

void EventQueue::StandBy() {
  while (const std::optional<uint64_t> stalled = AwaitStall()) {
    while (step_ == *stalled) {
      void* tag = nullptr;
      bool ok = false;
      const gpr_timespec deadline =
          gpr_time_add(gpr_now(GPR_CLOCK_MONOTONIC), gpr_time_from_millis(kStall.count(), GPR_TIMESPAN));
      const auto outcome = queue_->AsyncNext(&tag, &ok, deadline);
      if (outcome == grpc::CompletionQueue::SHUTDOWN) return;
      if (outcome == grpc::CompletionQueue::GOT_EVENT) Complete(tag, ok);
    }
  }
}

std::optional<uint64_t> EventQueue::AwaitStall() {
  std::unique_lock lock(standby_mutex_);
  for (;;) {
    const uint64_t seen = step_;
    if (standby_wake_.wait_for(lock, kStall, [this] { return drained_; })) return std::nullopt;
    if (step_ != seen) continue;
    if (seen % 2 == 1) return seen;
    // An idle process should not wake up to look.
    standby_sleeps_ = true;
    standby_wake_.wait(lock, [&] { return drained_ || step_ != seen; });
    standby_sleeps_ = false;
  }
}

const std::shared_ptr<EventQueue>& ProcessQueue(const std::function<std::shared_ptr<EventQueue>()>& make) {
  // Never destroyed, so that no exit waits for its threads.
  static const auto* queue = new std::shared_ptr<EventQueue>(make());
  return *queue;
}

}  // namespace tensorfeed
