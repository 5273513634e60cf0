#pragma once

#include <chrono>
#include <condition_variable>
#include <functional>
#include <mutex>
#include <thread>
#include <utility>

namespace tensorfeed {

// Tidies up on a thread of its own, which sleeps for good while there is nothing to tidy.
class IdleTask {
 public:
  // `round` gives whether another is needed.
  IdleTask(std::chrono::milliseconds interval, std::function<bool()> round)
      : interval_(interval), round_(std::move(round)), thread_([this] { Run(); }) {}
  IdleTask(const IdleTask&) = delete;
  IdleTask& operator=(const IdleTask&) = delete;

  ~IdleTask() {
    {
      const std::lock_guard lock(mutex_);
      stopping_ = true;
    }
    changed_.notify_one();
    thread_.join();
  }

  // A round will begin after this call.
  void Request() {
    const std::lock_guard lock(mutex_);
    if (!std::exchange(requested_, true)) changed_.notify_one();
  }

 private:
  void Run() {
    std::unique_lock lock(mutex_);
    for (;;) {
      changed_.wait(lock, [this] { return requested_ || stopping_; });
      if (changed_.wait_for(lock, interval_, [this] { return stopping_; })) return;
      requested_ = false;
      lock.unlock();
      const bool again = round_();
      lock.lock();
      requested_ = requested_ || again;
    }
  }

  const std::chrono::milliseconds interval_;
  const std::function<bool()> round_;
  std::mutex mutex_;
  std::condition_variable changed_;
  bool requested_ = false;
  bool stopping_ = false;
  std::thread thread_;
};

}  // namespace tensorfeed
