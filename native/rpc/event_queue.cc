#include "rpc/event_queue.h"

#include <algorithm>
#include <mutex>
#include <utility>

namespace tensorfeed {

EventQueue::EventQueue(std::unique_ptr<grpc::CompletionQueue> queue) : queue_(std::move(queue)) {
  const unsigned count = std::clamp(std::thread::hardware_concurrency() / 2, 2U, 8U);
  for (unsigned i = 0; i < count; ++i) {
    threads_.emplace_back([queue = queue_.get()] {
      void* tag = nullptr;
      bool ok = false;
      while (queue->Next(&tag, &ok)) (*std::unique_ptr<Completion>(static_cast<Completion*>(tag)))(ok);
    });
  }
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

}  // namespace tensorfeed
