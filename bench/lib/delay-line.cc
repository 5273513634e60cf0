// Joins two network namespaces by a link on which every packet is late, as netem would on a kernel that has it. Unlike
// a proxy, it leaves TCP to find the round trip itself. It makes the device `line` in each, and ends with its input.
//
//   delay-line MICROSECONDS NAMESPACE_FILE NAMESPACE_FILE
#include <fcntl.h>
#include <linux/if.h>
#include <linux/if_tun.h>
#include <poll.h>
#include <sched.h>
#include <sys/ioctl.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <chrono>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <deque>
#include <vector>

namespace {

using Clock = std::chrono::steady_clock;
using std::chrono::microseconds;

// The kernel hands over up to 64 KiB at once, as it does to a network card that cuts segments itself.
constexpr size_t kMaxPacketBytes = (64 << 10) + 256;
constexpr int kPacketsPerTurn = 16;

void Require(bool ok, const char* what) {
  if (ok) return;
  std::perror(what);
  std::exit(1);
}

int MakeDevice(const char* namespace_file) {
  Require(setns(open(namespace_file, O_RDONLY), CLONE_NEWNET) == 0, namespace_file);
  const int device = open("/dev/net/tun", O_RDWR | O_NONBLOCK);
  Require(device >= 0, "/dev/net/tun");
  ifreq request{};
  std::strcpy(request.ifr_name, "line");
  request.ifr_flags = IFF_TUN | IFF_NO_PI | IFF_VNET_HDR;
  Require(ioctl(device, TUNSETIFF, &request) == 0, "TUNSETIFF");
  Require(ioctl(device, TUNSETOFFLOAD, TUN_F_CSUM | TUN_F_TSO4) == 0, "TUNSETOFFLOAD");
  return device;
}

class Direction {
 public:
  Direction(int from, int to, microseconds delay) : from_(from), to_(to), delay_(delay) {}

  Clock::time_point next_due() const { return flying_.empty() ? Clock::time_point::max() : flying_.front().due; }

  void Step() {
    for (int count = 0; count < kPacketsPerTurn; ++count) {
      if (spare_.empty()) spare_.emplace_back(kMaxPacketBytes);
      const ssize_t size = read(from_, spare_.back().data(), kMaxPacketBytes);
      if (size <= 0) break;
      flying_.push_back({std::move(spare_.back()), static_cast<size_t>(size), Clock::now() + delay_});
      spare_.pop_back();
    }
    for (const Clock::time_point now = Clock::now(); next_due() <= now; flying_.pop_front()) {
      Packet& packet = flying_.front();
      // A device that is not up yet loses the packet.
      Require(write(to_, packet.bytes.data(), packet.size) >= 0 || errno == EIO, "write");
      spare_.push_back(std::move(packet.bytes));
    }
  }

 private:
  struct Packet {
    std::vector<char> bytes;
    size_t size;
    Clock::time_point due;
  };

  int from_;
  int to_;
  microseconds delay_;
  std::deque<Packet> flying_;
  std::vector<std::vector<char>> spare_;
};

}  // namespace

int main(int count, char** arguments) {
  if (count != 4) return std::fputs("usage: delay-line MICROSECONDS NAMESPACE_FILE NAMESPACE_FILE\n", stderr), 2;
  const microseconds delay(std::atol(arguments[1]));
  const int first = MakeDevice(arguments[2]);
  const int second = MakeDevice(arguments[3]);
  Direction out(first, second, delay);
  Direction back(second, first, delay);
  std::puts("ready");
  std::fflush(stdout);

  std::array<pollfd, 3> watched{{{STDIN_FILENO, POLLIN, 0}, {first, POLLIN, 0}, {second, POLLIN, 0}}};
  while (watched[0].revents == 0) {
    out.Step();
    back.Step();
    const Clock::duration left = std::min(out.next_due(), back.next_due()) - Clock::now();
    const std::chrono::nanoseconds wait = std::clamp<Clock::duration>(left, {}, std::chrono::milliseconds(999));
    const timespec timeout{0, wait.count()};
    ppoll(watched.data(), watched.size(), &timeout, nullptr);
  }
}
