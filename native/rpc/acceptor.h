#pragma once

#include <atomic>
#include <chrono>
#include <functional>
#include <list>
#include <mutex>
#include <optional>
#include <string>
#include <thread>
#include <vector>

#include "common/descriptor.h"
#include "rpc/refusal.h"
#include "rpc/socket_address.h"

namespace tensorfeed {

// Accepts a server's connections, on a thread of its own. gRPC's loop ends for good at its first error, and cannot ask
// who is calling.
class Acceptor {
 public:
  using Clock = std::chrono::steady_clock;

  struct Settings {
    // Whether to refuse all but this user's connections.
    bool same_user_only = false;
    // How long a connection that is not known to be this user's may stay without `Confirm`.
    std::chrono::milliseconds probation{20000};
    // These run on the acceptor's thread. The first takes over a connected socket.
    std::function<void(int socket)> on_connection;
    std::function<void(std::string message)> on_trouble;
  };

  Acceptor(std::vector<Descriptor> listening, Settings settings);
  Acceptor(const Acceptor&) = delete;
  Acceptor& operator=(const Acceptor&) = delete;
  ~Acceptor() { Stop(); }

  // Says that a call from gRPC's `peer` was admitted, so its connection may stay.
  void Confirm(const std::string& peer);

  // Frees the port. No callback runs afterwards.
  void Stop();

 private:
  // A connection that has not shown that it belongs.
  struct Pending {
    // Without a refusal it is a copy, by which to shut down the one that gRPC has.
    Descriptor socket;
    SocketAddress peer;
    Clock::time_point accepted_at;
    std::optional<Refusal> refusal;
    bool confirmed = false;
  };

  void Run();
  void Step();
  Clock::time_point NextAcceptAt() const;
  void AcceptFrom(const Descriptor& listening);
  void Admit(Descriptor socket, const SocketAddress& peer);
  void Hold(Pending pending);
  void Pause(int error);
  // Gives whether to keep it.
  static bool Tend(Pending& pending, bool has_news);

  std::vector<Descriptor> listening_;
  Settings settings_;
  Descriptor wake_;
  size_t max_pending_;
  Clock::time_point paused_until_;
  Clock::time_point quiet_until_;
  std::atomic<bool> stopping_ = false;
  // Guards `confirmed`, and changes to the list, which only the acceptor's thread makes. The oldest comes first.
  std::mutex mutex_;
  std::list<Pending> pending_;
  std::thread thread_;
};

}  // namespace tensorfeed
