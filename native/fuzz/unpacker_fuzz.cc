#include <zlib.h>

#include <algorithm>

#include "formats/unpacker.h"
#include "fuzz/support.h"

// zlib and zstd are not instrumented, so this explores the code around them.
namespace tensorfeed::fuzz {
namespace {

constexpr size_t kMostBytes = size_t{1} << 16;
// A larger window would pass the fuzzer's limit on one allocation.
constexpr int kWindowLog = 27;

Bytes Deflated(Bytes plain, int window_bits) {
  z_stream stream{};
  deflateInit2(&stream, 6, Z_DEFLATED, window_bits, 8, Z_DEFAULT_STRATEGY);
  Bytes packed(deflateBound(&stream, plain.size()));
  stream.next_in = plain.data();
  stream.avail_in = plain.size();
  stream.next_out = packed.data();
  stream.avail_out = packed.size();
  deflate(&stream, Z_FINISH);
  packed.resize(stream.total_out);
  deflateEnd(&stream);
  return packed;
}

// Nothing for a stream that is damaged, unfinished or too long.
std::optional<Bytes> Unpacked(const char* format, Span input, size_t piece, size_t room) {
  const auto unpacker = Unpacker::For(format, kWindowLog);
  Bytes all;
  Bytes out(room);
  bool whole = false;
  const bool sound = Accepts([&] {
    while (all.size() <= kMostBytes) {
      const Span offered{input.data, std::min(piece, input.size)};
      const Unpacker::Progress progress = unpacker->Unpack(offered, out.data(), room);
      Require(progress.consumed <= offered.size && progress.produced <= room, "it stays inside its buffers");
      whole = progress.whole;
      if (progress.consumed == 0 && progress.produced == 0) return Require(input.size == 0, "it takes what is offered");
      all.insert(all.end(), out.begin(), out.begin() + progress.produced);
      input = {input.data + progress.consumed, input.size - progress.consumed};
    }
  });
  return sound && whole && all.size() <= kMostBytes ? std::optional(all) : std::nullopt;
}

}  // namespace

std::vector<Bytes> Seeds() {
  const Bytes plain = test::Repetitive(600);
  Bytes zstd(MaxCompressedSize(Codec::kZstd, plain.size()));
  zstd.resize(Compress(Codec::kZstd, test::SpanOf(plain), zstd.data()));
  const Bytes gzip = Deflated(plain, 31);
  return {Deflated(plain, 15), Deflated(plain, -15), gzip, test::Joined({gzip, gzip}), test::Joined({zstd, zstd})};
}

void Try(Span input) {
  for (const char* format : {"gzip", "zlib", "deflate", "zstd"}) {
    const auto at_once = Unpacked(format, input, input.size, 4096);
    const auto in_pieces = Unpacked(format, input, 1 + input.size % 17, 100);
    Require(!at_once || !in_pieces || at_once == in_pieces, "it makes no difference how a stream arrives");
  }
}

}  // namespace tensorfeed::fuzz
