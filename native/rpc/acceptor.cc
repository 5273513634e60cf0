#include "rpc/acceptor.h"

#include <fcntl.h>
#include <poll.h>
#include <sys/eventfd.h>
#include <sys/resource.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <system_error>
#include <utility>

#include "common/error.h"
#include "rpc/same_user.h"

namespace tensorfeed {
namespace {

using std::chrono::milliseconds;

constexpr milliseconds kPauseAfterError(50);
constexpr std::chrono::minutes kReportEvery(1);
// A connection has at least this long to make its first call before a newer one takes its place.
constexpr milliseconds kLeastStay(500);

// Each takes two descriptors, so together they leave three quarters to the server's work.
size_t MaxPending() {
  rlimit descriptors{};
  getrlimit(RLIMIT_NOFILE, &descriptors);
  return std::clamp<rlim_t>(descriptors.rlim_cur / 8, 1, 4096);
}

}  // namespace

Acceptor::Acceptor(std::vector<Descriptor> listening, Settings settings)
    : listening_(std::move(listening)),
      settings_(std::move(settings)),
      wake_(eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK)),
      max_pending_(MaxPending()) {
  if (!wake_) throw Error(Code::kUnavailable, "Could not listen: " + std::generic_category().message(errno));
  thread_ = std::thread([this] { Run(); });
}

void Acceptor::Stop() {
  if (stopping_.exchange(true)) return;
  eventfd_write(wake_.get(), 1);
  thread_.join();
  // A child between its fork and its exec holds copies, which would keep the port if these were only closed.
  for (const Descriptor& listening : listening_) shutdown(listening.get(), SHUT_RDWR);
  listening_.clear();
  const std::lock_guard lock(mutex_);
  pending_.clear();
}

void Acceptor::Confirm(const std::string& peer) {
  if (settings_.same_user_only) return;
  const std::lock_guard lock(mutex_);
  if (pending_.empty()) return;
  const std::optional<SocketAddress> address = SocketAddress::ParsePeer(peer);
  for (Pending& pending : pending_) {
    if (address == pending.peer && !std::exchange(pending.confirmed, true)) eventfd_write(wake_.get(), 1);
  }
}

void Acceptor::Run() {
  while (!stopping_) {
    try {
      Step();
    } catch (const std::bad_alloc&) {
      std::this_thread::sleep_for(kPauseAfterError);
    }
  }
}

Acceptor::Clock::time_point Acceptor::NextAcceptAt() const {
  if (pending_.size() < max_pending_) return paused_until_;
  return std::max(paused_until_, pending_.front().accepted_at + kLeastStay);
}

void Acceptor::Step() {
  const Clock::time_point now = Clock::now();
  const bool accepting = NextAcceptAt() <= now;
  Clock::time_point wake_at = accepting ? now + std::chrono::hours(1) : NextAcceptAt();
  if (!pending_.empty()) wake_at = std::min(wake_at, pending_.front().accepted_at + settings_.probation);

  std::vector<pollfd> watched{{wake_.get(), POLLIN, 0}};
  for (const Descriptor& listening : listening_) watched.push_back({accepting ? listening.get() : -1, POLLIN, 0});
  for (const Pending& pending : pending_)
    watched.push_back({pending.socket.get(), static_cast<int16_t>(pending.refusal ? POLLIN : POLLRDHUP), 0});
  const milliseconds timeout = std::max(milliseconds(0), std::chrono::ceil<milliseconds>(wake_at - now));
  if (poll(watched.data(), watched.size(), static_cast<int>(timeout.count())) < 0)
    std::this_thread::sleep_for(kPauseAfterError);

  eventfd_t wakes = 0;
  if (watched.front().revents != 0) eventfd_read(wake_.get(), &wakes);
  {
    const std::lock_guard lock(mutex_);
    const Clock::time_point oldest_allowed = Clock::now() - settings_.probation;
    auto news = watched.begin() + 1 + listening_.size();
    for (auto pending = pending_.begin(); pending != pending_.end(); ++news) {
      const bool expired = !pending->confirmed && pending->accepted_at <= oldest_allowed;
      if (expired) shutdown(pending->socket.get(), SHUT_RDWR);
      pending = !expired && Tend(*pending, news->revents != 0) ? std::next(pending) : pending_.erase(pending);
    }
  }
  for (size_t at = 0; at < listening_.size(); ++at) {
    if (watched[1 + at].revents != 0) AcceptFrom(listening_[at]);
  }
}

bool Acceptor::Tend(Pending& pending, bool has_news) {
  // The news is that one side has ended the connection, and gRPC closes its own descriptor.
  if (!pending.refusal) return !has_news && !pending.confirmed;
  if (!has_news) return true;
  std::array<char, 4096> bytes{};
  const ssize_t count = recv(pending.socket.get(), bytes.data(), bytes.size(), 0);
  if (count <= 0) return count < 0 && errno == EAGAIN;
  const std::string answer = pending.refusal->Answer({bytes.data(), static_cast<size_t>(count)});
  // Nothing is kept for a caller that does not read.
  return send(pending.socket.get(), answer.data(), answer.size(), MSG_NOSIGNAL) == static_cast<ssize_t>(answer.size());
}

void Acceptor::AcceptFrom(const Descriptor& listening) {
  constexpr int kMostAtOnce = 64;
  for (int count = 0; count < kMostAtOnce && NextAcceptAt() <= Clock::now(); ++count) {
    sockaddr_storage peer{};
    socklen_t size = sizeof peer;
    Descriptor socket(
        accept4(listening.get(), reinterpret_cast<sockaddr*>(&peer), &size, SOCK_NONBLOCK | SOCK_CLOEXEC));
    if (!socket) return Pause(errno);
    Admit(std::move(socket), SocketAddress::Of(peer));
  }
}

void Acceptor::Admit(Descriptor socket, const SocketAddress& peer) {
  if (settings_.same_user_only) {
    if (const std::optional<std::string> reason = WhyCallerIsRefused(socket.get(), peer))
      return Hold({std::move(socket), peer, Clock::now(), Refusal(*reason)});
  } else {
    Descriptor copy(fcntl(socket.get(), F_DUPFD_CLOEXEC, 0));
    if (!copy) return Pause(errno);
    Hold({std::move(copy), peer, Clock::now(), std::nullopt});
  }
  settings_.on_connection(socket.release());
}

void Acceptor::Hold(Pending pending) {
  const std::lock_guard lock(mutex_);
  if (pending_.size() >= max_pending_) {
    if (!pending_.front().confirmed) shutdown(pending_.front().socket.get(), SHUT_RDWR);
    pending_.pop_front();
  }
  pending_.push_back(std::move(pending));
}

void Acceptor::Pause(int error) {
  if (error == EAGAIN || error == EINTR || error == ECONNABORTED) return;
  paused_until_ = Clock::now() + kPauseAfterError;
  if (Clock::now() < quiet_until_) return;
  quiet_until_ = Clock::now() + kReportEvery;
  settings_.on_trouble(std::generic_category().message(error) +
                       (error == EMFILE ? ". Raise its limit on open files (ulimit -n)" : ""));
}

}  // namespace tensorfeed
