#pragma once

#include <memory>

#include "common/span.h"
#include "kernels/image_codec.h"

namespace tensorfeed {

struct DecodeOptions {
  size_t channels = 3;  // 0 for those that are stored.
  DType dtype = DType::kUint8;
  bool auto_orient = true;
  uint64_t max_pixels = 0;
  bool indices = false;  // A palette's indices, or greys as they are stored. `channels` must then be 1.
};

// A JPEG, PNG, WebP, GIF or BMP, known by its content. Sizes and places are those of the picture as it is shown.
class ImageFile {
 public:
  // Reads the header, and throws for any other content or for too many pixels. The file must outlive this.
  ImageFile(Span file, const DecodeOptions& options);

  int64_t height() const { return orientation_.transposed ? codec_->stored().width : codec_->stored().height; }
  int64_t width() const { return orientation_.transposed ? codec_->stored().height : codec_->stored().width; }
  size_t channels() const { return options_.channels == 0 ? codec_->stored().channels : options_.channels; }
  DType dtype() const { return options_.dtype; }

  // Once. Gives the values that the part has in the whole picture.
  Pixels Decode(const Rectangle& part);

 private:
  DecodeOptions options_;
  std::unique_ptr<ImageCodec> codec_;
  Orientation orientation_;
};

}  // namespace tensorfeed
