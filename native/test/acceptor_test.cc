#include "rpc/acceptor.h"

#include <gtest/gtest.h>
#include <poll.h>

#include <future>

#include "rpc/listening_sockets.h"
#include "rpc/socket_owners.h"
#include "test/support.h"

namespace tensorfeed::test {
namespace {

using namespace std::string_literals;

Descriptor ConnectTo(uint16_t port) {
  Descriptor client(socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0));
  const sockaddr_in server{AF_INET, htons(port), {htonl(INADDR_LOOPBACK)}, {}};
  EXPECT_EQ(connect(client.get(), reinterpret_cast<const sockaddr*>(&server), sizeof server), 0);
  return client;
}

bool Happens(const Descriptor& socket, int16_t event, std::chrono::milliseconds within = kPatience) {
  pollfd watched{socket.get(), event, 0};
  return poll(&watched, 1, static_cast<int>(within.count())) == 1;
}

class Sockets : public testing::Test {
 protected:
  Descriptor Accept() {
    EXPECT_TRUE(Happens(listening_.front(), POLLIN));
    return Descriptor(accept(listening_.front().get(), nullptr, nullptr));
  }

  std::vector<Descriptor> listening_ = ListenOn("127.0.0.1:0", 0);
  SocketAddress address_ = SocketAddress::OfLocalEnd(listening_.front().get());
  SocketOwners& owners_ = SocketOwners::Global();
};

TEST_F(Sockets, AListenerHasAnOwnerOnlyAtItsAddress) {
  EXPECT_EQ(owners_.OfListener(address_), geteuid());
  EXPECT_FALSE(owners_.OfListener(SocketAddress::Parse("127.0.0.2:" + std::to_string(address_.port)).value()));
  listening_.clear();
  EXPECT_FALSE(owners_.OfListener(address_));
}

TEST_F(Sockets, APeerThatHasClosedHasNoOwner) {
  Descriptor client = ConnectTo(address_.port);
  const SocketAddress peer = SocketAddress::OfLocalEnd(client.get());
  const Descriptor accepted = Accept();
  EXPECT_EQ(owners_.OfPeer(accepted.get(), peer), geteuid());
  client = Descriptor();
  EXPECT_FALSE(owners_.OfPeer(accepted.get(), peer));
}

TEST_F(Sockets, ALaterSocketOnThePeersPortIsNotThePeer) {
  Descriptor client = ConnectTo(address_.port);
  const SocketAddress peer = SocketAddress::OfLocalEnd(client.get());
  const Descriptor accepted = Accept();
  const linger reset{1, 0};
  setsockopt(client.get(), SOL_SOCKET, SO_LINGER, &reset, sizeof reset);
  client = Descriptor();
  ASSERT_TRUE(Happens(accepted, POLLRDHUP));

  const Descriptor later(socket(AF_INET, SOCK_STREAM, 0));
  sockaddr_in address{AF_INET, htons(peer.port), {htonl(INADDR_LOOPBACK)}, {}};
  if (bind(later.get(), reinterpret_cast<const sockaddr*>(&address), sizeof address) != 0)
    GTEST_SKIP() << "Another socket shares the port";
  address.sin_port = htons(address_.port);
  ASSERT_EQ(connect(later.get(), reinterpret_cast<const sockaddr*>(&address), sizeof address), 0);
  EXPECT_FALSE(owners_.OfPeer(accepted.get(), peer));
  EXPECT_EQ(owners_.OfPeer(Accept().get(), peer), geteuid());
}

TEST_F(Sockets, OnlyAConfirmedConnectionOutlastsItsProbation) {
  std::vector<Descriptor> handed_over;
  std::promise<Acceptor*> made;
  const Descriptor confirmed = ConnectTo(address_.port);
  const Descriptor silent = ConnectTo(address_.port);
  const std::string peer = "ipv4:127.0.0.1:" + std::to_string(SocketAddress::OfLocalEnd(confirmed.get()).port);

  Acceptor::Settings settings;
  settings.probation = std::chrono::milliseconds(20);
  settings.on_connection = [&, self = made.get_future().share()](int socket) {
    handed_over.emplace_back(socket);
    self.get()->Confirm(peer);
  };
  Acceptor acceptor(std::move(listening_), settings);
  made.set_value(&acceptor);
  EXPECT_TRUE(Happens(silent, POLLRDHUP));
  EXPECT_FALSE(Happens(confirmed, POLLRDHUP, std::chrono::milliseconds(0)));
}

TEST(SocketAddress, ReadsEveryFormOfAPeer) {
  EXPECT_EQ(SocketAddress::ParsePeer("ipv4:10.1.2.3:80").value(), SocketAddress::Parse("[::ffff:10.1.2.3]:80"));
  for (const char* peer : {"ipv6:%5Bfe80::1%5D:80", "ipv6:%5Bfe80::1%252%5D:80", "ipv6:[fe80::1]:80"})
    EXPECT_EQ(SocketAddress::ParsePeer(peer).value(), SocketAddress::Parse("[fe80::1]:80")) << peer;
  EXPECT_FALSE(SocketAddress::Parse("head:80"));
}

TEST(Refusal, AnswersTheSameHoweverTheBytesAreCut) {
  const std::string settings = "\0\0\0\4\0\0\0\0\0"s;
  const std::string headers = "\0\0\2\1\4\0\0\0\1ab"s;
  // What a message holds is not a frame, whatever it looks like.
  const std::string data = "\0\0\13\0\0\0\0\0\1"s + headers;
  const std::string sent = "PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n" + settings + headers + data;
  const std::string whole = Refusal("Keep out").Answer(sent);
  EXPECT_NE(whole.find("Keep out"), std::string::npos);
  EXPECT_EQ(whole.find("Keep out"), whole.rfind("Keep out"));

  Refusal refusal("Keep out");
  std::string pieced;
  for (const char byte : sent) pieced += refusal.Answer({&byte, 1});
  EXPECT_EQ(pieced, whole);
}

}  // namespace
}  // namespace tensorfeed::test
