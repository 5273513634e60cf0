#pragma once

#include <grpcpp/completion_queue.h>

#include <atomic>
#include <condition_variable>
#include <cstdint>
#include <functional>
#include <memory>
#include <mutex>
#include <optional>
#include <shared_mutex>
#include <thread>
#include <vector>

namespace tensorfeed {

// A completion queue and the threads that run its completions. They also do all compression and copying, and keep
// connections alive while JavaScript is busy.
class EventQueue {
 public:
  using Completion = std::function<void(bool ok)>;

  EventQueue(std::unique_ptr<grpc::CompletionQueue> queue, unsigned threads);
  EventQueue(const EventQueue&) = delete;
  EventQueue& operator=(const EventQueue&) = delete;
  ~EventQueue();

  grpc::CompletionQueue* queue() const { return queue_.get(); }

  // Has `operation` start something with the tag that it is handed. False, and nothing starts, once the queue is
  // closed.
  bool Start(const std::function<void(void* tag)>& operation, Completion completion);

  // Runs what is pending, and ends the threads. Not to be called from a completion.
  void Close();

 private:
  void Serve();
  void ServeAlone();
  // Keeps the connections alive while a lone thread is in one long completion, such as mapping gigabytes.
  void StandBy();
  // Returns the step at which the lone thread has stalled, or nothing once it has ended.
  std::optional<uint64_t> AwaitStall();

  std::unique_ptr<grpc::CompletionQueue> queue_;
  std::shared_mutex gate_;
  bool closed_ = false;
  // Odd while the lone thread is in a completion.
  std::atomic<uint64_t> step_ = 0;
  std::atomic<bool> standby_sleeps_ = false;
  std::mutex standby_mutex_;
  std::condition_variable standby_wake_;
  bool drained_ = false;
  std::vector<std::thread> threads_;
};

// The queue of this process's outgoing calls, which is never closed. The first caller's `make` gives it, so a server
// can lend its own: the threads of two queues all poll the same sockets, and wake each other for every message.
const std::shared_ptr<EventQueue>& ProcessQueue(const std::function<std::shared_ptr<EventQueue>()>& make);

}  // namespace tensorfeed
