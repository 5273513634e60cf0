#include "rpc/client.h"

#include <grpcpp/create_channel.h>
#include <grpcpp/generic/generic_stub.h>

#include <utility>

#include "arena/arena.h"
#include "rpc/gate.h"
#include "rpc/same_user.h"
#include "rpc/settings.h"

namespace tensorfeed {
namespace {

struct Connection {
  std::shared_ptr<grpc::Channel> channel;
  std::shared_ptr<Link> link = std::make_shared<Link>();
};

std::shared_ptr<Connection> Connect(const CallOptions& options) {
  grpc::ChannelArguments arguments;
  if (options.to_tensorflow) {
    arguments.SetMaxReceiveMessageSize(-1);
  } else {
    for (const auto& [name, value] : ConnectionSettings(options.liveness_timeout_ms)) arguments.SetInt(name, value);
  }
  // Despite its name, this is how long one attempt to connect may take.
  arguments.SetInt(GRPC_ARG_MIN_RECONNECT_BACKOFF_MS, options.liveness_timeout_ms);
  arguments.SetInt(GRPC_ARG_USE_LOCAL_SUBCHANNEL_POOL, 1);
  arguments.SetInt(GRPC_ARG_ENABLE_HTTP_PROXY, 0);
  arguments.SetInt(GRPC_ARG_ENABLE_RETRIES, 0);
  arguments.SetInt(GRPC_ARG_SERVICE_CONFIG_DISABLE_RESOLUTION, 1);
  const auto& tls = options.tls;
  if (tls && !tls->server_name.empty()) arguments.SetSslTargetNameOverride(tls->server_name);
  const auto credentials =
      tls ? grpc::SslCredentials({tls->ca, tls->key, tls->cert}) : grpc::InsecureChannelCredentials();
  auto connection = std::make_shared<Connection>();
  connection->channel = grpc::CreateCustomChannel("dns:///" + options.address, credentials, arguments);
  return connection;
}

class Client {
 public:
  static Client& Global() {
    PrepareTransport();
    // Never destroyed: network threads may use it while the process exits.
    static auto* client = new Client();
    return *client;
  }

  const std::shared_ptr<EventQueue>& events() const { return events_; }

  std::shared_ptr<Connection> ConnectionFor(const CallOptions& options) {
    const std::lock_guard lock(mutex_);
    std::shared_ptr<Connection>& connection = connections_[KeyOf(options)];
    if (!connection) connection = Connect(options);
    return connection;
  }

  // A failed channel would refuse calls during its own back-off, and redial for ever. Callers time their retries.
  void Forget(const CallOptions& options, const std::shared_ptr<Connection>& failed) {
    const std::lock_guard lock(mutex_);
    std::shared_ptr<Connection>& connection = connections_[KeyOf(options)];
    if (connection == failed) connection.reset();
  }

 private:
  Client() : events_(ProcessQueue(NewQueue)) {}

  static std::shared_ptr<EventQueue> NewQueue() {
    return std::make_shared<EventQueue>(std::make_unique<grpc::CompletionQueue>(), NetworkThreads());
  }

  static std::string KeyOf(const CallOptions& options) {
    std::string key =
        options.address + " " + std::to_string(options.liveness_timeout_ms) + (options.to_tensorflow ? " tf" : "");
    if (const auto& tls = options.tls) {
      for (const std::string* part : {&tls->ca, &tls->cert, &tls->key, &tls->server_name}) key.append(1, '\0') += *part;
    }
    return key;
  }

  std::shared_ptr<EventQueue> events_;
  std::mutex mutex_;
  PeerTable<Connection> connections_;
};

class ClientCall final : public Call {
 public:
  ClientCall(Client& client, CallOptions options)
      : Call(client.events()),
        client_(client),
        options_(std::move(options)),
        connection_(client.ConnectionFor(options_)),
        stream_(
            grpc::GenericStub(connection_->channel).PrepareCall(&context_, options_.method, client.events()->queue())) {
  }

  void Open() {
    const std::lock_guard lock(mutex_);
    if (!options_.to_tensorflow) context_.AddMetadata(kProtocolHeader, kProtocol);
    if (options_.token) context_.AddMetadata(kTokenHeader, TokenHeaderValue(*options_.token));
    if (options_.incoming == Incoming::kFrames && options_.offers_arena) OfferArena();
    // After a failed start, the first read fails too, and leads to the status.
    Start([this](void* tag) { stream_->StartCall(tag); }, [this](bool ok) { OnStarted(ok); });
  }

 private:
  void OnStarted(bool connected) {
    // Only here is it known where a name has led. No message has been sent or read yet.
    if (connected && options_.same_user_only) {
      if (const std::optional<Status> refusal = WhyServerIsRefused(SocketAddress::ParsePeer(context_.peer()))) {
        client_.Forget(options_, connection_);
        return OnFailure(*refusal);
      }
    }
    if (options_.incoming == Incoming::kTensors) {
      Start([this](void* tag) { stream_->ReadInitialMetadata(tag); }, [this](bool /*ok*/) { MarkAnswered(); });
    }
    Begin(connection_->link);
  }

  void OfferArena() {
    arena::Arena* arena = arena::Allowed() ? arena::Arena::Global() : nullptr;
    if (arena == nullptr) return;
    const auto ticket = std::make_shared<arena::Arena::Ticket>(*arena, options_.window_bytes);
    context_.AddMetadata(arena::kOfferHeader, ticket->offer().Text());
    FetchWith([ticket](uint64_t slot, size_t size) { return ticket->Take(slot, size); });
  }

  void StartRead(grpc::ByteBuffer* message, void* tag) override { stream_->Read(message, tag); }
  void StartWrite(const grpc::ByteBuffer& message, grpc::WriteOptions options, void* tag) override {
    stream_->Write(message, options, tag);
  }
  void StartFinish(const Status& /*status*/, void* tag) override { stream_->WritesDone(tag); }
  void TryCancel() override { context_.TryCancel(); }

  void OnReadsEnded() override {
    Start([this](void* tag) { stream_->Finish(&outcome_, tag); }, [this](bool /*ok*/) { OnOutcome(); });
  }

  void OnOutcome() {
    if (!outcome_.ok() && connection_->channel->GetState(false) != GRPC_CHANNEL_READY &&
        outcome_.error_code() != grpc::StatusCode::CANCELLED) {
      client_.Forget(options_, connection_);
    }
    if (outcome_.ok() && cut_in_frame()) return End({Code::kDataLoss, "Damaged frame: the stream ends inside it"});
    End({static_cast<Code>(outcome_.error_code()), outcome_.error_message()});
  }

  void OnFailure(const Status& status) override {
    context_.TryCancel();
    End(status);
  }

  Client& client_;
  CallOptions options_;
  std::shared_ptr<Connection> connection_;
  grpc::ClientContext context_;
  std::unique_ptr<grpc::GenericClientAsyncReaderWriter> stream_;
  grpc::Status outcome_;
};

// A call that ended before it reached the network.
class FailedCall final : public Call {
 public:
  explicit FailedCall(Status status) : Call(nullptr) { End(std::move(status)); }

 private:
  void StartRead(grpc::ByteBuffer* /*message*/, void* /*tag*/) override {}
  void StartWrite(const grpc::ByteBuffer& /*message*/, grpc::WriteOptions /*options*/, void* /*tag*/) override {}
  void StartFinish(const Status& /*status*/, void* /*tag*/) override {}
  void TryCancel() override {}
  void OnReadsEnded() override {}
  void OnFailure(const Status& /*status*/) override {}
};

// Judges the server before anything is sent to it, where its address needs no resolver.
std::optional<Status> ScreenServer(CallOptions& options) {
  if (const auto [host, port] = HostAndPort::Split(options.address); host == "localhost") {
    // The name has two addresses, and another user may hold the port on the one that the server has left free.
    const std::string v4 = "127.0.0.1:" + std::to_string(port);
    const std::string v6 = "[::1]:" + std::to_string(port);
    const std::optional<Status> on_v4 = WhyServerIsRefused(SocketAddress::Parse(v4));
    if (on_v4) {
      const std::optional<Status> on_v6 = WhyServerIsRefused(SocketAddress::Parse(v6));
      if (on_v6) return on_v4->code == Code::kUnavailable ? on_v6 : on_v4;
    }
    options.address = on_v4 ? v6 : v4;
  }
  const std::optional<SocketAddress> server = SocketAddress::Parse(options.address);
  // Any other name is judged once it has been resolved.
  options.same_user_only = !server;
  return WhyServerIsRefused(server);
}

}  // namespace

std::shared_ptr<Call> OpenCall(CallOptions options) {
  if (options.same_user_only) {
    if (std::optional<Status> refusal = ScreenServer(options)) return std::make_shared<FailedCall>(std::move(*refusal));
  }
  auto call = std::make_shared<ClientCall>(Client::Global(), options);
  call->Listen(options.incoming, options.window_bytes);
  call->Open();
  return call;
}

}  // namespace tensorfeed
