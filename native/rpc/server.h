#pragma once

#include <chrono>
#include <condition_variable>
#include <deque>
#include <functional>
#include <memory>
#include <mutex>
#include <optional>
#include <string>

#include "rpc/acceptor.h"
#include "rpc/call.h"
#include "rpc/gate.h"

namespace tensorfeed {

struct AcceptedCall {
  std::shared_ptr<Call> call;  // Reads nothing until it is told to listen.
  std::string method;
  std::string peer;
};

// A gRPC server that hands every call that passes its gate, whatever its method, to its owner.
class Server {
 public:
  // Throws UNAVAILABLE when it cannot listen on `address`, a host:port whose port may be 0. Throws
  // FAILED_PRECONDITION when it is for one user, and users cannot be told apart.
  Server(const std::string& address, int liveness_timeout_ms, const ServerSecurity& security = {});
  Server(const Server&) = delete;
  Server& operator=(const Server&) = delete;
  ~Server();

  int port() const { return port_; }
  std::optional<AcceptedCall> Accept();
  // Why connections could not be accepted lately. Each report is given once.
  std::optional<std::string> TakeTrouble();

  // Calls back once, on any thread, when Accept or TakeTrouble has something. It must not use the server.
  void Watch(std::function<void()> callback);

  // Refuses new calls, gives the open ones `grace` to end, and cancels the rest. Blocks until then.
  void Stop(std::chrono::milliseconds grace);

 private:
  struct Core;
  class ServerCall;

  void RequestCall();
  void OnCall(const std::shared_ptr<ServerCall>& call);
  void OnTrouble(std::string message);

  Gate gate_;
  std::shared_ptr<Core> core_;
  int port_ = 0;
  bool lends_queue_ = false;
  std::mutex mutex_;
  bool stopping_ = false;
  // Requests for calls whose completions, which use this object, have not run.
  int requests_ = 0;
  std::condition_variable no_requests_;
  std::deque<AcceptedCall> accepted_;
  std::function<void()> watcher_;
  PeerTable<Link> links_;
  std::optional<std::string> trouble_;
  std::unique_ptr<Acceptor> acceptor_;
};

}  // namespace tensorfeed
