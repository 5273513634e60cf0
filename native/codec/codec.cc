#include "codec/codec.h"

#include <lz4.h>
#include <snappy.h>
#include <zstd.h>

#include <algorithm>
#include <memory>
#include <string>

#include "common/error.h"

namespace tensorfeed {
namespace {

// Higher levels cost more time than any link that is worth training over gives back.
constexpr int kZstdLevel = 1;

const char* Chars(Span bytes) { return reinterpret_cast<const char*>(bytes.data); }
char* Chars(uint8_t* bytes) { return reinterpret_cast<char*>(bytes); }

size_t CompressZstd(Span raw, uint8_t* out) {
  thread_local const std::unique_ptr<ZSTD_CCtx, decltype(&ZSTD_freeCCtx)> context(ZSTD_createCCtx(), ZSTD_freeCCtx);
  if (!context) throw std::bad_alloc();
  const size_t size =
      ZSTD_compressCCtx(context.get(), out, ZSTD_compressBound(raw.size), raw.data, raw.size, kZstdLevel);
  if (ZSTD_isError(size) != 0) throw Error(Code::kInternal, std::string("zstd failed: ") + ZSTD_getErrorName(size));
  return size;
}

bool DecompressZstd(Span packed, uint8_t* out, size_t raw_bytes) {
  thread_local const std::unique_ptr<ZSTD_DCtx, decltype(&ZSTD_freeDCtx)> context(ZSTD_createDCtx(), ZSTD_freeDCtx);
  if (!context) throw std::bad_alloc();
  return ZSTD_decompressDCtx(context.get(), out, raw_bytes, packed.data, packed.size) == raw_bytes;
}

}  // namespace

std::optional<Codec> CodecNamed(std::string_view name) {
  if (name == "none") return Codec::kNone;
  if (name == "lz4") return Codec::kLz4;
  if (name == "zstd") return Codec::kZstd;
  if (name == "snappy") return Codec::kSnappy;
  return std::nullopt;
}

size_t MaxCompressedSize(Codec codec, size_t raw_bytes) {
  switch (codec) {
    case Codec::kLz4:
      return LZ4_compressBound(static_cast<int>(raw_bytes));
    case Codec::kZstd:
      return ZSTD_compressBound(raw_bytes);
    case Codec::kSnappy:
      return snappy::MaxCompressedLength(raw_bytes);
    case Codec::kNone:
      break;
  }
  return raw_bytes;
}

size_t Compress(Codec codec, Span raw, uint8_t* out) {
  size_t size = raw.size;
  switch (codec) {
    case Codec::kLz4:
      return LZ4_compress_default(Chars(raw), Chars(out), static_cast<int>(raw.size),
                                  static_cast<int>(MaxCompressedSize(codec, raw.size)));
    case Codec::kZstd:
      return CompressZstd(raw, out);
    case Codec::kSnappy:
      snappy::RawCompress(Chars(raw), raw.size, Chars(out), &size);
      break;
    case Codec::kNone:
      std::copy_n(raw.data, raw.size, out);
      break;
  }
  return size;
}

bool Decompress(Codec codec, Span packed, uint8_t* out, size_t raw_bytes) {
  size_t size = 0;
  switch (codec) {
    case Codec::kLz4:
      return LZ4_decompress_safe(Chars(packed), Chars(out), static_cast<int>(packed.size),
                                 static_cast<int>(raw_bytes)) == static_cast<int>(raw_bytes);
    case Codec::kZstd:
      return DecompressZstd(packed, out, raw_bytes);
    case Codec::kSnappy:
      return snappy::GetUncompressedLength(Chars(packed), packed.size, &size) && size == raw_bytes &&
             snappy::RawUncompress(Chars(packed), packed.size, Chars(out));
    case Codec::kNone:
      break;
  }
  if (packed.size != raw_bytes) return false;
  std::copy_n(packed.data, packed.size, out);
  return true;
}

}  // namespace tensorfeed
