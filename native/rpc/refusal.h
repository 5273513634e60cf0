#pragma once

#include <cstddef>
#include <string>
#include <string_view>

namespace tensorfeed {

// Answers every call on a connection with UNAUTHENTICATED, so that gRPC never parses what its caller sends. Merely
// hanging up would pass for an absent server, which clients wait for. It reads only the lengths and types of frames.
class Refusal {
 public:
  // `message` is printable ASCII with no '%'.
  explicit Refusal(std::string_view message);

  // Gives what to send in answer to the next bytes of the connection.
  std::string Answer(std::string_view received);

 private:
  std::string AnswerFrame() const;

  std::string headers_;
  bool began_ = false;
  size_t to_skip_ = 0;
  std::string frame_header_;
};

}  // namespace tensorfeed
