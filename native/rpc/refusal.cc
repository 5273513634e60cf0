#include "rpc/refusal.h"

#include <algorithm>
#include <cstdint>

#include "common/error.h"

namespace tensorfeed {
namespace {

using namespace std::string_view_literals;

// RFC 9113.
constexpr size_t kPrefaceBytes = 24;
constexpr size_t kFrameHeaderBytes = 9;
constexpr char kHeaders = 1;
constexpr char kResetStream = 3;
constexpr char kSettings = 4;
constexpr char kAck = 1;
constexpr char kEndStreamAndHeaders = 5;
constexpr std::string_view kNoStream = "\0\0\0\0"sv;
constexpr std::string_view kNoError = "\0\0\0\0"sv;

// RFC 8446: the first byte of a handshake, and the fatal alert access_denied.
constexpr char kTlsHandshake = 22;
constexpr std::string_view kTlsAccessDenied = "\x15\x03\x03\x00\x02\x02\x31"sv;

std::string Frame(char type, char flags, std::string_view stream, std::string_view payload = {}) {
  std::string frame{0, static_cast<char>(payload.size() >> 8), static_cast<char>(payload.size()), type, flags};
  return frame.append(stream).append(payload);
}

// RFC 7541: a string without Huffman coding, after its length as an integer with a prefix of seven bits.
std::string Literal(std::string_view text) {
  constexpr size_t kFullPrefix = 127;
  std::string length(1, static_cast<char>(std::min(text.size(), kFullPrefix)));
  if (text.size() >= kFullPrefix) {
    size_t rest = text.size() - kFullPrefix;
    for (; rest >= 128; rest >>= 7) length += static_cast<char>(rest | 128);
    length += static_cast<char>(rest);
  }
  return length.append(text);
}

std::string Field(std::string_view name, std::string_view value) { return '\0' + Literal(name) + Literal(value); }

}  // namespace

Refusal::Refusal(std::string_view message)
    : headers_(Field(":status", "200") + Field("content-type", "application/grpc") +
               Field("grpc-status", std::to_string(static_cast<int>(Code::kUnauthenticated))) +
               Field("grpc-message", message)) {}

std::string Refusal::Answer(std::string_view received) {
  std::string answer;
  if (!began_ && !received.empty()) {
    began_ = true;
    const bool tls = received.front() == kTlsHandshake;
    to_skip_ = tls ? SIZE_MAX : kPrefaceBytes;
    answer = tls ? std::string(kTlsAccessDenied) : Frame(kSettings, 0, kNoStream);
  }
  for (const char byte : received) {
    if (to_skip_ > 0) {
      --to_skip_;
    } else if ((frame_header_ += byte).size() == kFrameHeaderBytes) {
      for (const char part : frame_header_.substr(0, 3)) to_skip_ = to_skip_ << 8 | static_cast<uint8_t>(part);
      answer += AnswerFrame();
      frame_header_.clear();
    }
  }
  return answer;
}

std::string Refusal::AnswerFrame() const {
  const char type = frame_header_[3];
  const char flags = frame_header_[4];
  const std::string stream = frame_header_.substr(5);
  if (type == kHeaders)
    return Frame(kHeaders, kEndStreamAndHeaders, stream, headers_) + Frame(kResetStream, 0, stream, kNoError);
  return type == kSettings && (flags & kAck) == 0 ? Frame(kSettings, kAck, kNoStream) : "";
}

}  // namespace tensorfeed
