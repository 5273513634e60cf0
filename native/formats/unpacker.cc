#include "formats/unpacker.h"

#define ZLIB_CONST
#include <zlib.h>
#include <zstd.h>
#include <zstd_errors.h>

#include <algorithm>
#include <limits>
#include <new>

#include "common/error.h"

namespace tensorfeed {
namespace {

class ZlibUnpacker : public Unpacker {
 public:
  explicit ZlibUnpacker(int window_bits) {
    if (inflateInit2(&stream_, window_bits) != Z_OK) throw std::bad_alloc();
  }
  ~ZlibUnpacker() override { inflateEnd(&stream_); }

  Progress Unpack(Span input, uint8_t* out, size_t room) override {
    if (whole_) {
      // Tape and some servers pad a finished stream with zeros.
      const uint8_t* next = std::find_if(input.data, input.data + input.size, [](uint8_t byte) { return byte != 0; });
      if (next != input.data || input.size == 0) return {static_cast<size_t>(next - input.data), 0, true};
      inflateReset(&stream_);
    }
    constexpr size_t kMost = std::numeric_limits<uInt>::max();
    stream_.next_in = input.data;
    stream_.avail_in = std::min(input.size, kMost);
    stream_.next_out = out;
    stream_.avail_out = std::min(room, kMost);
    const int status = inflate(&stream_, Z_NO_FLUSH);
    whole_ = status == Z_STREAM_END;
    const Progress progress{static_cast<size_t>(stream_.next_in - input.data),
                            static_cast<size_t>(stream_.next_out - out), whole_};
    // What came before the damage is given first. zlib repeats its verdict on the next call.
    if (whole_ || status == Z_OK || status == Z_BUF_ERROR || progress.produced > 0) return progress;
    throw Error(Code::kDataLoss, stream_.msg != nullptr ? stream_.msg : zError(status));
  }

 private:
  z_stream stream_{};
  bool whole_ = false;
};

class ZstdUnpacker : public Unpacker {
 public:
  explicit ZstdUnpacker(int window_log) : context_(ZSTD_createDCtx(), ZSTD_freeDCtx) {
    if (!context_) throw std::bad_alloc();
    ZSTD_DCtx_setParameter(context_.get(), ZSTD_d_windowLogMax, window_log);
  }

  Progress Unpack(Span input, uint8_t* out, size_t room) override {
    ZSTD_inBuffer from{input.data, input.size, 0};
    ZSTD_outBuffer to{out, room, 0};
    const size_t status = ZSTD_decompressStream(context_.get(), &to, &from);
    if (ZSTD_getErrorCode(status) == ZSTD_error_memory_allocation) {
      throw Error(Code::kResourceExhausted, "there is no memory for its window");
    }
    if (ZSTD_isError(status) != 0) throw Error(Code::kDataLoss, ZSTD_getErrorName(status));
    if (from.pos > 0 || to.pos > 0) whole_ = status == 0;
    return {from.pos, to.pos, whole_};
  }

 private:
  std::unique_ptr<ZSTD_DCtx, size_t (*)(ZSTD_DCtx*)> context_;
  bool whole_ = false;
};

}  // namespace

std::unique_ptr<Unpacker> Unpacker::For(const std::string& format, int zstd_window_log) {
  constexpr int kGzipFlag = 16;
  if (format == "gzip") return std::make_unique<ZlibUnpacker>(MAX_WBITS + kGzipFlag);
  if (format == "zlib") return std::make_unique<ZlibUnpacker>(MAX_WBITS);
  if (format == "deflate") return std::make_unique<ZlibUnpacker>(-MAX_WBITS);
  if (format == "zstd") return std::make_unique<ZstdUnpacker>(zstd_window_log);
  throw Error(Code::kInvalidArgument, "Unknown compression " + format);
}

}  // namespace tensorfeed
