#pragma once

#include <memory>
#include <string>

#include "common/span.h"

namespace tensorfeed {

// Decompresses a stream piece by piece. Node's own zlib can do that only asynchronously.
class Unpacker {
 public:
  struct Progress {
    size_t consumed = 0;
    size_t produced = 0;
    // Whether the stream may end here. Another member or frame may follow.
    bool whole = false;
  };

  // The window of zstd --long=31, which is 2 GiB. Only as much of it is touched as the stream holds.
  static constexpr int kLargestWindowLog = 31;

  // `format` is gzip, zlib, deflate or zstd.
  static std::unique_ptr<Unpacker> For(const std::string& format, int zstd_window_log = kLargestWindowLog);

  Unpacker() = default;
  Unpacker(const Unpacker&) = delete;
  Unpacker& operator=(const Unpacker&) = delete;
  virtual ~Unpacker() = default;

  // Throws kDataLoss for a damaged stream.
  virtual Progress Unpack(Span input, uint8_t* out, size_t room) = 0;
};

}  // namespace tensorfeed
