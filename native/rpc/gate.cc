#include "rpc/gate.h"

#include <grpc/grpc_security_constants.h>
#include <grpcpp/security/auth_context.h>
#include <openssl/crypto.h>
#include <openssl/sha.h>

namespace tensorfeed {
namespace {

// Only TensorFlow's own client calls these, and it shows the text as it is.
bool IsTensorFlows(const std::string& method) { return method.rfind("/tensorflow.", 0) == 0; }

constexpr const char* kToTensorFlow =
    "This tensorfeed service asks for credentials, which TensorFlow's client cannot send. It may read, and never "
    "register, if the dispatcher and every worker run with --allow-tensorflow-readers (allowTensorflowReaders)";

// A caller that names no protocol speaks the first.
void RequireOurProtocol(const grpc::GenericServerContext& context) {
  const auto header = context.client_metadata().find(kProtocolHeader);
  if (header == context.client_metadata().end() || header->second == kProtocol) return;
  constexpr size_t kMaxShown = 16;
  const grpc::string_ref theirs = header->second.substr(0, kMaxShown);
  throw Error(Code::kFailedPrecondition, "The caller speaks tensorfeed's protocol " +
                                             std::string(theirs.data(), theirs.size()) + ", and this server speaks " +
                                             kProtocol + ". Run one version of tensorfeed everywhere");
}

}  // namespace

Gate::Gate(const ServerSecurity& security)
    : mutual_(!security.client_ca.empty()),
      open_methods_(security.open_methods),
      max_connections_(security.max_connections) {
  if (security.token.empty()) return;
  const std::string expected = TokenHeaderValue(security.token);
  token_ = DigestOf(expected.data(), expected.size());
}

Gate::Digest Gate::DigestOf(const char* data, size_t size) {
  Digest digest{};
  if (SHA256(reinterpret_cast<const uint8_t*>(data), size, digest.data()) == nullptr)
    throw Error(Code::kInternal, "OpenSSL could not compute a digest");
  return digest;
}

std::variant<Gate::Pass, Status> Gate::Admit(const grpc::GenericServerContext& context) {
  try {
    const char* fault = FaultInCredentials(context);
    if (fault != nullptr && open_methods_.count(context.method()) == 0)
      return Status{Code::kUnauthenticated, IsTensorFlows(context.method()) ? kToTensorFlow : fault};
    RequireOurProtocol(context);
    return Count(fault == nullptr ? members_ : guests_, context.peer());
  } catch (const std::exception& failure) {
    return Status{CodeOf(failure), failure.what()};
  }
}

const char* Gate::FaultInCredentials(const grpc::GenericServerContext& context) const {
  if (mutual_) {
    // The handshake has verified the certificate, if there is one.
    const auto peer = context.auth_context();
    if (!peer || peer->FindPropertyValues(GRPC_X509_PEM_CERT_PROPERTY_NAME).empty())
      return "A client certificate is required. Give one as cert and key of the option \"tls\" (--tls-cert, --tls-key)";
  }
  if (!token_) return nullptr;
  const auto header = context.client_metadata().find(kTokenHeader);
  if (header == context.client_metadata().end())
    return "A token is required. Give it as the option \"token\", in TENSORFEED_TOKEN, or with --token-file";
  // Digests have one length, so the time taken tells neither the token's length nor how much of it is right.
  const Digest given = DigestOf(header->second.data(), header->second.size());
  if (CRYPTO_memcmp(given.data(), token_->data(), given.size()) == 0) return nullptr;
  return "The token is wrong. Give every server and reader of a service the same one";
}

std::variant<Gate::Pass, Status> Gate::Count(const std::shared_ptr<Census>& census, const std::string& peer) const {
  {
    const std::lock_guard lock(census->mutex);
    if (census->calls.size() >= max_connections_ && census->calls.count(peer) == 0) {
      return Status{Code::kResourceExhausted,
                    "The server is at its limit of " + std::to_string(max_connections_) +
                        " connections. Raise its maxConnections (--max-connections), or end some readers"};
    }
    ++census->calls[peer];
  }
  return Pass(census.get(), [census, peer](void* /*counted*/) {
    const std::lock_guard lock(census->mutex);
    const auto entry = census->calls.find(peer);
    if (--entry->second == 0) census->calls.erase(entry);
  });
}

}  // namespace tensorfeed
