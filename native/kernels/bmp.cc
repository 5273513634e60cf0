#include <algorithm>
#include <cstring>

#include "common/error.h"
#include "kernels/bmp_header.h"
#include "kernels/image_codec.h"
#include "kernels/repack.h"

// No library reads these: stb_image lacks run lengths and indices, and takes a cut file's missing bytes for zeros.
namespace tensorfeed {
namespace {

// What the second byte means after a run of length 0. Any larger value counts the literal pixels that follow.
constexpr uint8_t kEndOfRow = 0;
constexpr uint8_t kEndOfPicture = 1;
constexpr uint8_t kJump = 2;

// The first pixel of a byte has its highest bits.
uint8_t IndexAt(const uint8_t* row, int64_t x, uint32_t bits) {
  const int64_t bit = x * bits;
  return (row[bit / 8] >> (8 - bits - bit % 8)) & ((1 << bits) - 1);
}

uint8_t ValueOf(uint32_t pixel, BitField field) {
  const uint32_t value = (pixel >> field.shift) & field.most;
  return field.most == 255 || field.most == 0 ? value : uint64_t{value} * 255 / field.most;
}

template <size_t kPixelBytes>
void UnpackRow(const uint8_t* in, int64_t count, std::array<BitField, 4> fields, size_t channels, uint8_t* out) {
  for (; count > 0; --count, in += kPixelBytes, out += channels) {
    uint32_t pixel = 0;
    for (size_t i = 0; i < kPixelBytes; ++i) pixel |= uint32_t{in[i]} << (8 * i);
    for (size_t channel = 0; channel < 3; ++channel) out[channel] = ValueOf(pixel, fields[channel]);
    if (channels == 4) out[3] = ValueOf(pixel, fields[3]);
  }
}

class Bmp final : public ImageCodec {
 public:
  explicit Bmp(Span file) : header_(ReadBmpHeader(file)) {
    stored_.height = header_.height;
    stored_.width = header_.width;
    stored_.channels = header_.fields[3].most == 0 ? 3 : 4;
    stored_.index_bits = header_.indexed() ? 8 : 0;
  }

  Pixels Decode(const Rectangle& part, size_t channels, DType dtype) override {
    if (header_.indexed()) return Coloured(DecodeIndices(part), header_.palette, channels, dtype);
    RequireAllRows();
    const size_t pixel_bytes = header_.bits / 8;
    const auto unpack = pixel_bytes == 2 ? UnpackRow<2> : pixel_bytes == 3 ? UnpackRow<3> : UnpackRow<4>;
    const size_t unpacked = channels % 2 == 0 ? stored_.channels : 3;
    const Pixels pixels = Pixels::Allocate(part.height, part.width, unpacked, DType::kUint8);
    for (int64_t y = 0; y < part.height; ++y) {
      unpack(Row(part.top + y) + part.left * pixel_bytes, part.width, header_.fields, unpacked, pixels.MutableRow(y));
    }
    return Repacked(pixels, channels, dtype);
  }

  Pixels DecodeIndices(const Rectangle& part) override {
    if (header_.run_lengths) return ExpandRuns(part);
    RequireAllRows();
    Pixels indices = Pixels::Allocate(part.height, part.width, 1, DType::kUint8);
    for (int64_t y = 0; y < part.height; ++y) {
      const uint8_t* row = Row(part.top + y);
      uint8_t* out = indices.MutableRow(y);
      if (header_.bits == 8) {
        std::copy_n(row + part.left, part.width, out);
      } else {
        for (int64_t x = 0; x < part.width; ++x) out[x] = IndexAt(row, part.left + x, header_.bits);
      }
    }
    return indices;
  }

 private:
  // Rows are padded to four bytes.
  int64_t RowStride() const { return (header_.width * header_.bits + 31) / 32 * 4; }
  // From the picture's order of rows to the file's, and back.
  int64_t Reordered(int64_t y) const { return header_.top_down ? y : header_.height - 1 - y; }
  const uint8_t* Row(int64_t y) const { return header_.pixels.data + Reordered(y) * RowStride(); }

  // Some programs do not pad the last row.
  void RequireAllRows() const {
    const size_t needed = (header_.height - 1) * RowStride() + (header_.width * header_.bits + 7) / 8;
    if (header_.pixels.size < needed) throw CutShort("BMP");
  }

  // All runs are read, so that whether a file is refused does not depend on the crop. Skipped pixels have index 0.
  Pixels ExpandRuns(const Rectangle& part) const {
    Pixels indices = Pixels::Allocate(part.height, part.width, 1, DType::kUint8);
    std::memset(indices.MutableRow(0), 0, part.height * indices.row_stride);
    const uint32_t bits = header_.bits;
    // Some programs encode a row's padding too.
    const int64_t padded_width = RowStride() * 8 / bits;
    Span unread = header_.pixels;
    const auto take = [&](size_t bytes) {
      if (bytes > unread.size) throw CutShort("BMP");
      unread = {unread.data + bytes, unread.size - bytes};
      return unread.data - bytes;
    };

    int64_t x = 0;
    int64_t y = 0;
    const auto put = [&](int64_t count, const auto& index_at) {
      if (x + count > padded_width) throw Damaged("BMP", "a run goes past the end of its row");
      const int64_t row = Reordered(y) - part.top;
      const int64_t end = row >= 0 && row < part.height ? std::min(x + count, part.left + part.width) : 0;
      for (int64_t at = std::max(x, part.left); at < end; ++at) {
        indices.MutableRow(row)[at - part.left] = index_at(at - x);
      }
      x += count;
    };
    // The end marks after the last pixel are not needed.
    while (y < header_.height - (x >= header_.width ? 1 : 0)) {
      const uint8_t* code = take(2);
      if (code[0] > 0) {
        put(code[0], [&](int64_t at) { return IndexAt(code + 1, bits == 4 ? at % 2 : 0, bits); });
      } else if (code[1] == kEndOfPicture) {
        break;
      } else if (code[1] == kEndOfRow) {
        x = 0;
        ++y;
      } else if (code[1] == kJump) {
        const uint8_t* by = take(2);
        x += by[0];
        y += by[1];
      } else {
        const uint8_t* literals = take((size_t{code[1]} * bits + 15) / 16 * 2);
        put(code[1], [&](int64_t at) { return IndexAt(literals, at, bits); });
      }
    }
    return indices;
  }

  BmpHeader header_;
};

}  // namespace

std::unique_ptr<ImageCodec> OpenBmp(Span file) { return std::make_unique<Bmp>(file); }

}  // namespace tensorfeed
