#include <png.h>
#include <zlib.h>

#include <algorithm>
#include <array>
#include <cstdio>
#include <cstring>
#include <new>
#include <string>

#include "common/error.h"
#include "kernels/image_codec.h"

namespace tensorfeed {
namespace {

// libpng need not read these, and some are compressed, so that a small file could fill the memory.
constexpr std::array<png_byte, 30> kSkippedChunks = {"eXIf\0iCCP\0iTXt\0sPLT\0tEXt\0zTXt"};
constexpr int kChunkNameBytes = 5;

class Png final : public ImageCodec {
 public:
  explicit Png(Span file) : unread_(file) {}
  ~Png() override { png_destroy_read_struct(&png_, &info_, nullptr); }

  void ReadHeader() {
    Call([&] {
      png_ = png_create_read_struct(PNG_LIBPNG_VER_STRING, this, Fail, [](png_structp, png_const_charp) {});
      info_ = png_create_info_struct(png_);
    });
    if (info_ == nullptr) throw std::bad_alloc();
    WalkChunks();
    Call([&] {
      png_set_read_fn(png_, this, Read);
      // The caller limits the size, with a better message.
      png_set_user_limits(png_, PNG_UINT_31_MAX, PNG_UINT_31_MAX);
      png_set_keep_unknown_chunks(png_, PNG_HANDLE_CHUNK_NEVER, kSkippedChunks.data(),
                                  kSkippedChunks.size() / kChunkNameBytes);
      png_read_info(png_, info_);
    });
    stored_.height = png_get_image_height(png_, info_);
    stored_.width = png_get_image_width(png_, info_);
    const bool palette = png_get_color_type(png_, info_) == PNG_COLOR_TYPE_PALETTE;
    stored_.channels = palette ? (HasTransparentColours() ? 4 : 3) : png_get_channels(png_, info_);
    if (palette || stored_.channels <= 2) stored_.index_bits = std::max<int>(8, png_get_bit_depth(png_, info_));
  }

  Pixels Decode(const Rectangle& part, size_t channels, DType dtype) override {
    Call([&] { AskFor(channels, dtype); });
    return ReadRows(part, channels, dtype);
  }

  Pixels DecodeIndices(const Rectangle& part) override {
    Call([&] {
      png_set_packing(png_);
      png_set_strip_alpha(png_);
      png_set_swap(png_);
    });
    return ReadRows(part, 1, stored_.index_bits == 16 ? DType::kUint16 : DType::kUint8);
  }

 private:
  // Every row is read, because the checksums come last.
  Pixels ReadRows(const Rectangle& part, size_t channels, DType dtype) {
    int passes = 0;
    Call([&] {
      passes = png_set_interlace_handling(png_);
      png_read_update_info(png_, info_);
    });
    const Pixels rows = Pixels::Allocate(part.height, stored_.width, channels, dtype);
    if (png_get_rowbytes(png_, info_) != rows.row_stride) {
      throw Error(Code::kInternal, "libpng did not give the channels that it was asked for");
    }
    Call([&] {
      for (int pass = 0; pass < passes; ++pass) {
        for (int64_t y = -part.top; y < stored_.height - part.top; ++y) {
          png_read_row(png_, y >= 0 && y < part.height ? rows.MutableRow(y) : nullptr, nullptr);
        }
      }
      // The last row has checked the pixels' checksums, so only chunks of no use are left.
      if (has_end_) png_read_end(png_, nullptr);
    });
    return rows.Part({0, part.left, part.height, part.width});
  }

  [[noreturn]] static void Fail(png_structp png, png_const_charp message) {
    auto& self = *static_cast<Png*>(png_get_error_ptr(png));
    std::snprintf(self.message_.data(), self.message_.size(), "%s", message);
    std::longjmp(self.failure_, 1);
  }

  static void Read(png_structp png, png_bytep out, size_t size) {
    auto& self = *static_cast<Png*>(png_get_io_ptr(png));
    Span& unread = self.unread_;
    self.ran_out_ = size > unread.size;
    if (self.ran_out_) png_error(png, "it goes on past its end");
    std::memcpy(out, unread.data, size);
    unread = {unread.data + size, unread.size - size};
  }

  // Keeps only whole chunks, as libpng allocates what some claim before it reads them. It also finds EXIF data after
  // the pixels, which libpng would reach too late.
  void WalkChunks() {
    constexpr size_t kSignatureBytes = 8;
    constexpr size_t kFrameBytes = 12;
    bool has_exif = false;
    size_t at = kSignatureBytes;
    while (!has_end_ && at + kFrameBytes <= unread_.size) {
      const uint8_t* type = unread_.data + at + 4;
      const size_t size = png_get_uint_32(unread_.data + at);
      if (size > unread_.size - at - kFrameBytes) break;
      has_end_ = size == 0 && std::memcmp(type, "IEND", 4) == 0;
      if (!has_exif && std::memcmp(type, "eXIf", 4) == 0 &&
          crc32_z(0, type, 4 + size) == png_get_uint_32(type + 4 + size)) {
        has_exif = true;
        stored_.orientation = OrientationIn({type + 4, size});
      }
      at += kFrameBytes + size;
    }
    unread_.size = std::min(unread_.size, at);
  }

  bool HasTransparentColours() const { return png_get_valid(png_, info_, PNG_INFO_tRNS) != 0; }

  void AskFor(size_t channels, DType dtype) {
    const png_byte type = png_get_color_type(png_, info_);
    png_set_expand(png_);
    if (channels % 2 == 1) {
      png_set_strip_alpha(png_);
    } else if ((type & PNG_COLOR_MASK_ALPHA) == 0 && !HasTransparentColours()) {
      png_set_add_alpha(png_, 0xFFFF, PNG_FILLER_AFTER);
    }
    const bool colour = (type & PNG_COLOR_MASK_COLOR) != 0;
    // The weights of JPEG's luma, which TensorFlow also uses.
    if (colour && channels <= 2) png_set_rgb_to_gray_fixed(png_, PNG_ERROR_ACTION_NONE, 29900, 58700);
    if (!colour && channels > 2) png_set_gray_to_rgb(png_);
    if (dtype == DType::kUint8) {
      png_set_strip_16(png_);
    } else {
      png_set_expand_16(png_);
      png_set_swap(png_);
    }
  }

  template <typename Calls>
  void Call(const Calls& calls) {
    if (Completes(failure_, calls)) return;
    if (ran_out_) throw CutShort("PNG");
    throw Damaged("PNG", message_.data());
  }

  Span unread_;
  bool has_end_ = false;
  bool ran_out_ = false;
  png_structp png_ = nullptr;
  png_infop info_ = nullptr;
  std::jmp_buf failure_{};
  std::array<char, 200> message_{};
};

}  // namespace

std::unique_ptr<ImageCodec> OpenPng(Span file) {
  auto png = std::make_unique<Png>(file);
  png->ReadHeader();
  return png;
}

}  // namespace tensorfeed
