#pragma once

#include <grpcpp/completion_queue.h>

#include <functional>
#include <memory>
#include <shared_mutex>
#include <thread>
#include <vector>

namespace tensorfeed {

// A completion queue and the threads that run its completions. They also do all compression and copying, and keep
// connections alive while JavaScript is busy.
class EventQueue {
 public:
  using Completion = std::function<void(bool ok)>;

  explicit EventQueue(std::unique_ptr<grpc::CompletionQueue> queue);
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
  std::unique_ptr<grpc::CompletionQueue> queue_;
  std::shared_mutex gate_;
  bool closed_ = false;
  std::vector<std::thread> threads_;
};

}  // namespace tensorfeed
