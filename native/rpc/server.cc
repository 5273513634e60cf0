#include "rpc/server.h"

#include <grpcpp/generic/async_generic_service.h>
#include <grpcpp/security/server_credentials.h>
#include <grpcpp/server.h>
#include <grpcpp/server_builder.h>

#include <utility>

#include "rpc/listening_sockets.h"
#include "rpc/same_user.h"
#include "rpc/settings.h"

namespace tensorfeed {
namespace {

// Calls that can arrive at once without waiting for a turn.
constexpr int kPendingRequests = 8;
// A status travels in a header, which peers cap at 8 KB, and bytes outside ASCII are tripled there.
constexpr size_t kMaxStatusBytes = 2400;
// These bound how long a socket is held for someone who makes no call.
constexpr int kHandshakeTimeoutMs = 20000;
constexpr int kIdleConnectionMs = 300000;

std::shared_ptr<grpc::ServerCredentials> CredentialsFor(const ServerSecurity& security) {
  if (security.cert.empty()) return grpc::InsecureServerCredentials();
  // The gate refuses a client that has no certificate, as it can say why, and a failed handshake cannot.
  grpc::SslServerCredentialsOptions options(security.client_ca.empty()
                                                ? GRPC_SSL_DONT_REQUEST_CLIENT_CERTIFICATE
                                                : GRPC_SSL_REQUEST_CLIENT_CERTIFICATE_AND_VERIFY);
  options.pem_root_certs = security.client_ca;
  options.pem_key_cert_pairs.push_back({security.key, security.cert});
  return grpc::SslServerCredentials(options);
}

std::string Shortened(std::string message) {
  if (message.size() <= kMaxStatusBytes) return message;
  size_t end = kMaxStatusBytes;
  while (end > 0 && (static_cast<uint8_t>(message[end]) & 0xC0) == 0x80) --end;
  return message.substr(0, end) + "...";
}

}  // namespace

// Calls share this, as they may outlive the Server but not what is in here.
struct Server::Core {
  grpc::AsyncGenericService service;
  grpc::ServerCompletionQueue* queue = nullptr;
  std::shared_ptr<EventQueue> events;
  std::unique_ptr<grpc::Server> server;
  std::unique_ptr<grpc::experimental::ExternalConnectionAcceptor> intake;
};

class Server::ServerCall final : public Call {
 public:
  explicit ServerCall(std::shared_ptr<Core> core) : Call(core->events), core_(std::move(core)), stream_(&context_) {}

  void Request(void* tag) {
    done_tag_ = std::make_unique<EventQueue::Completion>([this, self = shared_from_this()](bool /*ok*/) { OnDone(); });
    context_.AsyncNotifyWhenDone(done_tag_.get());
    core_->service.RequestCall(&context_, &stream_, core_->queue, core_->queue, tag);
  }

  // gRPC gives back the tag for the call's end only if the call began.
  void Abandon() { done_tag_.reset(); }

  void Open(std::shared_ptr<Link> link, Gate::Pass pass) {
    const std::lock_guard lock(mutex_);
    if (!done_) pass_ = std::move(pass);
    std::ignore = done_tag_.release();
    Begin(std::move(link));
  }

  // Only for a caller that has passed the gate.
  void AcceptArena() {
    const auto header = context_.client_metadata().find(arena::kOfferHeader);
    if (header == context_.client_metadata().end()) return;
    if (auto offer = arena::Offer::Parse({header->second.data(), header->second.size()})) WriteTo(std::move(*offer));
  }

  const grpc::GenericServerContext& context() const { return context_; }

 private:
  void StartRead(grpc::ByteBuffer* message, void* tag) override { stream_.Read(message, tag); }
  void StartWrite(const grpc::ByteBuffer& message, grpc::WriteOptions options, void* tag) override {
    stream_.Write(message, options, tag);
  }
  void TryCancel() override { context_.TryCancel(); }
  void OnFailure(const Status& status) override { FinishLocked(status); }

  void StartFinish(const Status& status, void* tag) override {
    sent_ = status;
    stream_.Finish({static_cast<grpc::StatusCode>(status.code), Shortened(status.message)}, tag);
  }

  void OnReadsEnded() override {
    if (cut_in_frame()) FinishLocked({Code::kDataLoss, "Damaged frame: the stream ends inside it"});
    EndIncoming();
  }

  void OnDone() {
    const std::lock_guard lock(mutex_);
    done_ = true;
    pass_.reset();
    End(context_.IsCancelled() || !sent_ ? Status{Code::kCancelled, "The caller has gone"} : *sent_);
    Advance();
  }

  std::shared_ptr<Core> core_;
  grpc::GenericServerContext context_;
  grpc::GenericServerAsyncReaderWriter stream_;
  std::unique_ptr<EventQueue::Completion> done_tag_;
  std::optional<Status> sent_;
  Gate::Pass pass_;
  bool done_ = false;
};

Server::Server(const std::string& address, int liveness_timeout_ms, const ServerSecurity& security) : gate_(security) {
  PrepareTransport();
  const unsigned threads = NetworkThreads();
  std::vector<Descriptor> listening = ListenOn(address, AnswerTimeoutMs(liveness_timeout_ms));
  port_ = SocketAddress::OfLocalEnd(listening.front().get()).port;
  if (security.same_user_only) RequireKnownOwners();

  core_ = std::make_shared<Core>();
  grpc::ServerBuilder builder;
  for (const auto& [name, value] : ConnectionSettings(liveness_timeout_ms)) builder.AddChannelArgument(name, value);
  builder.AddChannelArgument(GRPC_ARG_SERVER_HANDSHAKE_TIMEOUT_MS, kHandshakeTimeoutMs);
  builder.AddChannelArgument(GRPC_ARG_MAX_CONNECTION_IDLE_MS, kIdleConnectionMs);
  core_->intake = builder.experimental().AddExternalConnectionAcceptor(
      grpc::ServerBuilder::experimental_type::ExternalConnectionType::FROM_FD, CredentialsFor(security));
  builder.RegisterAsyncGenericService(&core_->service);
  std::unique_ptr<grpc::ServerCompletionQueue> queue = builder.AddCompletionQueue();
  core_->queue = queue.get();
  core_->server = builder.BuildAndStart();
  core_->events = std::make_shared<EventQueue>(std::move(queue), threads);
  if (!core_->server) throw Error(Code::kUnavailable, "Could not listen on " + address);

  Acceptor::Settings settings;
  settings.same_user_only = security.same_user_only;
  settings.on_connection = [this](int socket) {
    grpc::experimental::ExternalConnectionAcceptor::NewConnectionParameters connection;
    connection.fd = socket;
    core_->intake->HandleNewConnection(&connection);
  };
  settings.on_trouble = [this](std::string message) { OnTrouble(std::move(message)); };
  acceptor_ = std::make_unique<Acceptor>(std::move(listening), std::move(settings));

  lends_queue_ = ProcessQueue([this] { return core_->events; }) == core_->events;

  const std::lock_guard lock(mutex_);
  for (int i = 0; i < kPendingRequests; ++i) RequestCall();
}

Server::~Server() { Stop(std::chrono::milliseconds(0)); }

void Server::RequestCall() {
  auto call = std::make_shared<ServerCall>(core_);
  ++requests_;
  core_->events->Start([&call](void* tag) { call->Request(tag); },
                       [this, call](bool ok) {
                         ok ? OnCall(call) : call->Abandon();
                         const std::lock_guard lock(mutex_);
                         if (--requests_ == 0) no_requests_.notify_all();
                       });
}

void Server::OnCall(const std::shared_ptr<ServerCall>& call) {
  std::string peer = call->context().peer();
  auto verdict = gate_.Admit(call->context());
  const std::lock_guard lock(mutex_);
  if (auto* refusal = std::get_if<Status>(&verdict)) {
    call->Open(std::make_shared<Link>(), nullptr);
    call->Finish(std::move(*refusal));
    if (!stopping_) RequestCall();
    return;
  }
  acceptor_->Confirm(peer);
  std::shared_ptr<Link>& link = links_[peer];
  if (!link) link = std::make_shared<Link>();
  call->AcceptArena();
  call->Open(link, std::get<Gate::Pass>(std::move(verdict)));
  if (stopping_) return call->Finish({Code::kUnavailable, "The server is stopping"});

  RequestCall();
  accepted_.push_back({call, call->context().method(), std::move(peer)});
  if (watcher_) std::exchange(watcher_, nullptr)();
}

void Server::OnTrouble(std::string message) {
  const std::lock_guard lock(mutex_);
  trouble_ = std::move(message);
  if (watcher_) std::exchange(watcher_, nullptr)();
}

std::optional<std::string> Server::TakeTrouble() {
  const std::lock_guard lock(mutex_);
  return std::exchange(trouble_, std::nullopt);
}

std::optional<AcceptedCall> Server::Accept() {
  const std::lock_guard lock(mutex_);
  if (accepted_.empty()) return std::nullopt;
  AcceptedCall accepted = std::move(accepted_.front());
  accepted_.pop_front();
  return accepted;
}

void Server::Watch(std::function<void()> callback) {
  const std::lock_guard lock(mutex_);
  if (!accepted_.empty() || trouble_) return callback();
  watcher_ = std::move(callback);
}

void Server::Stop(std::chrono::milliseconds grace) {
  {
    const std::lock_guard lock(mutex_);
    if (std::exchange(stopping_, true)) return;
    for (const AcceptedCall& accepted : accepted_)
      accepted.call->Finish({Code::kUnavailable, "The server is stopping"});
    accepted_.clear();
  }
  acceptor_->Stop();
  core_->server->Shutdown(std::chrono::system_clock::now() + grace);
  if (!lends_queue_) core_->events->Close();
  std::unique_lock lock(mutex_);
  no_requests_.wait(lock, [this] { return requests_ == 0; });
}

}  // namespace tensorfeed
