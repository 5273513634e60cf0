// The ceiling that gRPC sets: one stream, with no frames, checksums or JavaScript, into one reused buffer.
//   bare-grpc MEGABYTES               serves one stream on loopback, and prints its port
//   bare-grpc MEGABYTES PORT SECONDS  reads it, and prints the elements a second
#include <absl/synchronization/mutex.h>
#include <grpcpp/generic/async_generic_service.h>
#include <grpcpp/generic/generic_stub.h>
#include <grpcpp/grpcpp.h>
#include <malloc.h>

#include <algorithm>
#include <array>
#include <chrono>
#include <cstdint>
#include <cstdlib>
#include <iostream>
#include <string>
#include <vector>

namespace {

using Element = std::vector<uint8_t>;

constexpr size_t kMessageBytes = size_t{1020} << 10;  // The core's kChunkBytes.
constexpr size_t kCheckedEvery = size_t{64} << 10;
constexpr size_t kVariants = 3;

uint8_t ByteAt(size_t variant, size_t at) { return static_cast<uint8_t>(((at + variant) * 0x9e3779b97f4a7c15) >> 56); }

bool Completes(grpc::CompletionQueue& queue) {
  void* tag = nullptr;
  bool ok = false;
  return queue.Next(&tag, &ok) && ok;
}

double Seconds() { return std::chrono::duration<double>(std::chrono::steady_clock::now().time_since_epoch()).count(); }

// Both sides end without unwinding, as a stream that is cut off leaves gRPC nothing to shut down in order.
[[noreturn]] void Fail(const char* reason) {
  std::cerr << "bare-grpc: " << reason << '\n';
  std::_Exit(1);
}

[[noreturn]] void Send(size_t bytes) {
  std::array<Element, kVariants> elements;
  for (size_t variant = 0; variant < kVariants; ++variant) {
    elements[variant].resize(bytes);
    for (size_t at = 0; at < bytes; ++at) elements[variant][at] = ByteAt(variant, at);
  }
  int port = 0;
  grpc::AsyncGenericService service;
  grpc::ServerBuilder builder;
  builder.AddListeningPort("127.0.0.1:0", grpc::InsecureServerCredentials(), &port);
  builder.RegisterAsyncGenericService(&service);
  const auto queue = builder.AddCompletionQueue();
  const auto server = builder.BuildAndStart();
  if (!server) Fail("it could not listen");
  std::cout << port << '\n' << std::flush;

  grpc::GenericServerContext context;
  grpc::GenericServerAsyncReaderWriter stream(&context);
  service.RequestCall(&context, &stream, queue.get(), queue.get(), nullptr);
  for (size_t position = 0, at = 0; Completes(*queue);) {
    const size_t length = std::min(kMessageBytes, bytes - at);
    const grpc::Slice slice(elements[position % kVariants].data() + at, length, grpc::Slice::STATIC_SLICE);
    stream.Write(grpc::ByteBuffer(&slice, 1), nullptr);
    at = (at + length) % bytes;
    if (at == 0) ++position;
  }
  std::_Exit(0);
}

[[noreturn]] void Receive(size_t bytes, const std::string& port, double seconds) {
  grpc::ChannelArguments arguments;
  arguments.SetInt(GRPC_ARG_ENABLE_HTTP_PROXY, 0);
  grpc::GenericStub stub(
      grpc::CreateCustomChannel("ipv4:127.0.0.1:" + port, grpc::InsecureChannelCredentials(), arguments));
  grpc::CompletionQueue queue;
  grpc::ClientContext context;
  const auto stream = stub.PrepareCall(&context, "/bench/Stream", &queue);
  stream->StartCall(&queue);
  if (!Completes(queue)) Fail("it could not connect");

  Element element(bytes);
  size_t position = 0;
  const auto pass = [&](double duration) {
    const double start = Seconds();
    const size_t first = position;
    for (; Seconds() - start < duration; ++position) {
      for (size_t filled = 0; filled < bytes;) {
        grpc::ByteBuffer message;
        std::vector<grpc::Slice> slices;
        stream->Read(&message, &queue);
        if (!Completes(queue) || !message.Dump(&slices).ok()) Fail("the sender left");
        if (message.Length() > bytes - filled) Fail("the sender has another size");
        for (const grpc::Slice& slice : slices) {
          std::copy_n(slice.begin(), slice.size(), element.data() + filled);
          filled += slice.size();
        }
      }
      for (size_t at = 0; at < bytes; at += kCheckedEvery) {
        if (element[at] != ByteAt(position % kVariants, at)) Fail("wrong data");
      }
    }
    return static_cast<double>(position - first) / (Seconds() - start);
  };
  pass(seconds / 2);
  std::cout << pass(seconds) << '\n' << std::flush;
  std::_Exit(0);
}

}  // namespace

int main(int count, char** given) {
  const std::vector<std::string> arguments(given + 1, given + count);
  if (arguments.size() != 1 && arguments.size() != 3) Fail("it takes MEGABYTES [PORT SECONDS]");
  // Otherwise, in some runs, malloc gives gRPC's read buffers back after every message, which halves the rate.
  mallopt(M_TRIM_THRESHOLD, 256 << 20);
  // As in the core.
  absl::SetMutexDeadlockDetectionMode(absl::OnDeadlockCycle::kIgnore);
  const size_t bytes = std::stoul(arguments[0]) * 1'000'000;
  if (arguments.size() == 1) Send(bytes);
  Receive(bytes, arguments[1], std::stod(arguments[2]));
}
