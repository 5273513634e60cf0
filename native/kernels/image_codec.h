#pragma once

#include <csetjmp>
#include <memory>
#include <string>

#include "common/error.h"
#include "common/span.h"
#include "kernels/orientation.h"
#include "kernels/pixels.h"

namespace tensorfeed {

struct StoredImage {
  int64_t height = 0;
  int64_t width = 0;
  size_t channels = 0;
  int index_bits = 0;  // 8 or 16 where a pixel is one number, a palette's index or a grey. Otherwise 0.
  Orientation orientation;
};

// A file whose header has been read. Nothing of the picture's size is allocated before Decode.
class ImageCodec {
 public:
  ImageCodec() = default;
  ImageCodec(const ImageCodec&) = delete;
  ImageCodec& operator=(const ImageCodec&) = delete;
  virtual ~ImageCodec() = default;

  // Once. The part is in stored coordinates, `channels` is 1 to 4, and the dtype uint8 or uint16.
  virtual Pixels Decode(const Rectangle& part, size_t channels, DType dtype) = 0;

  // In place of Decode, where there are index bits: each pixel's number, unscaled, in one channel of that many bits.
  virtual Pixels DecodeIndices(const Rectangle& part) { return Decode(part, 1, DType::kUint8); }

  const StoredImage& stored() const { return stored_; }

 protected:
  StoredImage stored_;
};

// Each takes a file that begins with its format's signature.
std::unique_ptr<ImageCodec> OpenJpeg(Span file);
std::unique_ptr<ImageCodec> OpenPng(Span file);
std::unique_ptr<ImageCodec> OpenWebp(Span file);
std::unique_ptr<ImageCodec> OpenGif(Span file);
std::unique_ptr<ImageCodec> OpenBmp(Span file);

inline Error CutShort(const std::string& format) {
  return {Code::kDataLoss, "The " + format + " is cut short. Copy or download it again"};
}

inline Error Damaged(const std::string& format, const std::string& reason) {
  return {Code::kDataLoss, "The " + format + " is damaged: " + reason};
}

// libjpeg and libpng fail by longjmp, which runs no destructors: `calls` must hold nothing that has one.
template <typename Calls>
[[gnu::noinline]] bool Completes(std::jmp_buf& failure, const Calls& calls) {
  if (setjmp(failure) != 0) return false;
  calls();
  return true;
}

}  // namespace tensorfeed
