#include "kernels/image_file.h"

#include <algorithm>
#include <array>
#include <cstdio>
#include <string>
#include <string_view>

#include "common/error.h"
#include "kernels/repack.h"

namespace tensorfeed {
namespace {

using namespace std::string_view_literals;

constexpr int64_t kMaxSide = int64_t{1} << 20;

struct Signature {
  size_t offset;
  std::string_view bytes;
  std::string_view format;
};

// The more specific of two comes first.
constexpr std::array<Signature, 10> kOtherImages = {{
    {4, "ftypavi", "an AVIF image"},
    {4, "ftyphe", "a HEIC image"},
    {4, "ftypmif1", "a HEIC image"},
    {4, "ftypmsf1", "a HEIC image"},
    {0, "II*\0"sv, "a TIFF image"},
    {0, "MM\0*"sv, "a TIFF image"},
    {4, "jP  ", "a JPEG 2000 image"},
    {4, "JXL ", "a JPEG XL image"},
    {0, "\xFF\x0A", "a JPEG XL image"},
    {0, "8BPS", "a Photoshop file"},
}};

bool Has(std::string_view file, size_t offset, std::string_view bytes) {
  return file.size() >= offset && file.substr(offset, bytes.size()) == bytes;
}

std::string DescribeOther(std::string_view file) {
  if (file.empty()) return "an empty file";
  for (const auto& [offset, bytes, format] : kOtherImages) {
    if (Has(file, offset, bytes)) return std::string(format) + ". Convert it, or decode it in a function of your own";
  }
  if (Has(file, file.find_first_not_of(" \t\r\n\xEF\xBB\xBF"), "<")) {
    return "HTML or XML. A download may have saved an error page under the image's name";
  }
  if (Has(file, 0, "version https://git-lfs")) return "a Git LFS pointer. Run git lfs pull";
  std::string text = std::to_string(file.size()) + " bytes that begin with";
  for (const char byte : file.substr(0, 8)) {
    std::array<char, 4> hex{};
    std::snprintf(hex.data(), hex.size(), " %02x", static_cast<uint8_t>(byte));
    text += hex.data();
  }
  return text;
}

std::unique_ptr<ImageCodec> Open(Span file) {
  const std::string_view content(reinterpret_cast<const char*>(file.data), file.size);
  if (Has(content, 0, "\xFF\xD8")) return OpenJpeg(file);
  if (Has(content, 0, "\x89PNG")) return OpenPng(file);
  if (Has(content, 0, "RIFF") && Has(content, 8, "WEBP")) return OpenWebp(file);
  if (Has(content, 0, "GIF8")) return OpenGif(file);
  if (Has(content, 0, "BM")) return OpenBmp(file);
  throw Error(Code::kInvalidArgument, "Expected a JPEG, PNG, WebP, GIF or BMP, received " + DescribeOther(content));
}

void CheckIndices(const StoredImage& stored, const DecodeOptions& options) {
  if (options.channels != 1) throw Error(Code::kInvalidArgument, "Indices decode to one channel");
  if (stored.index_bits == 0) {
    throw Error(Code::kInvalidArgument,
                "Expected an image with a palette, or a grey one, for palette: 'indices', received one of RGB colours. "
                "Save the mask as a palette or grey PNG, or decode it without that option");
  }
  if (stored.index_bits == 16 && options.dtype == DType::kUint8) {
    throw Error(Code::kInvalidArgument, "The mask has 16 bits a pixel. Give ops.decodeImage() dtype: 'uint16'");
  }
}

}  // namespace

ImageFile::ImageFile(Span file, const DecodeOptions& options) : options_(options), codec_(Open(file)) {
  if (options.channels > 4 || (options.dtype != DType::kUint8 && options.dtype != DType::kUint16)) {
    throw Error(Code::kInvalidArgument, "Images decode to at most 4 channels of uint8 or uint16");
  }
  if (options.indices) CheckIndices(codec_->stored(), options);
  if (options.auto_orient) orientation_ = codec_->stored().orientation;
  const auto too_large = [&](uint64_t limit, const char* rest) {
    return Error(Code::kResourceExhausted, "The image is " + std::to_string(height()) + " by " +
                                               std::to_string(width()) + " pixels, and the limit is " +
                                               std::to_string(limit) + rest);
  };
  if (std::max(height(), width()) > kMaxSide) throw too_large(kMaxSide, " on a side");
  if (static_cast<uint64_t>(height() * width()) > options.max_pixels) {
    throw too_large(options.max_pixels, " in all. Raise maxPixels of ops.decodeImage() if that is its real size");
  }
}

Pixels ImageFile::Decode(const Rectangle& part) {
  if (std::min(part.top, part.left) < 0 || std::min(part.height, part.width) < 1 || part.height > height() - part.top ||
      part.width > width() - part.left) {
    throw Error(Code::kInvalidArgument, "The part to decode is outside the image");
  }
  const Rectangle stored = StoredPart(part, height(), width(), orientation_);
  if (!options_.indices) return Upright(codec_->Decode(stored, channels(), options_.dtype), orientation_);
  const Pixels indices = Upright(codec_->DecodeIndices(stored), orientation_);
  return indices.dtype == options_.dtype ? indices : Widened(indices);
}

}  // namespace tensorfeed
