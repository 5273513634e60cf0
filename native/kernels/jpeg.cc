#include <algorithm>
#include <array>
#include <cstdio>
#include <cstring>
#include <string>

// These need <cstdio> first, and each other in this order.
// clang-format off
#include <jpeglib.h>
#include <jerror.h>
// clang-format on

#include "common/error.h"
#include "kernels/image_codec.h"
#include "kernels/repack.h"

namespace tensorfeed {
namespace {

// Each scan is a pass over the whole picture, and takes only a few bytes to ask for. Real files have about ten.
constexpr int kMaxScans = 100;
// Colour is interpolated from neighbours, so a part is decoded with a border to get the whole picture's values.
constexpr int64_t kBorder = 16;
constexpr std::array<char, 6> kExifPrefix = {'E', 'x', 'i', 'f', 0, 0};

// In place, by the formula that TensorFlow uses. Adobe's programs store the inks inverted.
void InksToRgba(uint8_t* pixel, size_t count, bool inverted) {
  const int flip = inverted ? 0 : 255;
  for (; count > 0; --count, pixel += 4) {
    const int black = pixel[3] ^ flip;
    for (size_t channel = 0; channel < 3; ++channel) pixel[channel] = (pixel[channel] ^ flip) * black / 255;
    pixel[3] = 255;
  }
}

class Jpeg final : public ImageCodec {
 public:
  Jpeg() {
    info_.err = jpeg_std_error(&errors_);
    info_.client_data = this;
    errors_.error_exit = Fail;
    errors_.emit_message = Warn;
    progress_.progress_monitor = CountScans;
  }
  ~Jpeg() override { jpeg_destroy_decompress(&info_); }

  void ReadHeader(Span file) {
    Call([&] {
      jpeg_create_decompress(&info_);
      info_.progress = &progress_;
      jpeg_mem_src(&info_, file.data, file.size);
      jpeg_set_marker_processor(&info_, JPEG_APP0 + 1, ReadApp1);
      jpeg_read_header(&info_, TRUE);
    });
    if (info_.jpeg_color_space == JCS_UNKNOWN) {
      throw Error(Code::kInvalidArgument, "The JPEG has " + std::to_string(info_.num_components) +
                                              " channels, and is neither grey, colour nor CMYK");
    }
    lacks_end_ = !HasEnd({info_.src->next_input_byte, info_.src->bytes_in_buffer});
    stored_.height = info_.image_height;
    stored_.width = info_.image_width;
    stored_.channels = info_.num_components == 1 ? 1 : 3;
    stored_.index_bits = info_.num_components == 1 ? 8 : 0;
  }

  Pixels Decode(const Rectangle& part, size_t channels, DType dtype) override {
    if (!lacks_end_) return DecodePart(part, channels, dtype);
    // It may lack only its end marker. That shows in its last row, and whether it is refused must not depend on the
    // crop. Arithmetic coding, and a scan for each channel, give no sign of missing data.
    const bool progressive = info_.progressive_mode != FALSE;
    if (info_.arith_code != FALSE || (!progressive && info_.comps_in_scan < info_.num_components))
      throw CutShort("JPEG");
    const Pixels whole = DecodePart({0, 0, stored_.height, stored_.width}, channels, dtype);
    if (progressive && !HasAllScans()) throw CutShort("JPEG");
    return whole.Part(part);
  }

 private:
  Pixels DecodePart(const Rectangle& part, size_t channels, DType dtype) {
    const bool inks = info_.num_components == 4;
    const J_COLOR_SPACE colour = channels == 3 ? JCS_RGB : JCS_EXT_RGBA;
    info_.out_color_space = inks ? JCS_CMYK : channels <= 2 ? JCS_GRAYSCALE : colour;
    // The fast transform gives other values with other vector instructions.
    info_.dct_method = JDCT_ISLOW;
    // Guessing at the scans that a progressive file lacks would give a part other values than the whole.
    info_.do_block_smoothing = FALSE;

    auto left = static_cast<JDIMENSION>(std::max<int64_t>(0, part.left - kBorder));
    auto width = static_cast<JDIMENSION>(std::min(stored_.width, part.left + part.width + kBorder) - left);
    Call([&] {
      jpeg_start_decompress(&info_);
      if (width < info_.output_width) jpeg_crop_scanline(&info_, &left, &width);
      if (part.top > 0) jpeg_skip_scanlines(&info_, part.top);
    });
    const Pixels rows = Pixels::Allocate(part.height, width, info_.output_components, DType::kUint8);
    Call([&] { ReadRows(rows); });
    const Pixels decoded = rows.Part({0, part.left - left, part.height, part.width});
    if (inks) {
      for (int64_t y = 0; y < part.height; ++y)
        InksToRgba(decoded.MutableRow(y), part.width, info_.saw_Adobe_marker != 0);
    }
    return Repacked(decoded, channels, dtype);
  }

  bool HasAllScans() const {
    for (int channel = 0; channel < info_.num_components; ++channel) {
      const int* missing_bits = info_.coef_bits[channel];
      if (std::any_of(missing_bits, missing_bits + DCTSIZE2, [](int bits) { return bits != 0; })) return false;
    }
    return true;
  }

  static bool HasEnd(Span scans) {
    for (size_t at = scans.size; at >= 2; --at) {
      if (scans.data[at - 1] == JPEG_EOI && scans.data[at - 2] == 0xFF) return true;
    }
    return false;
  }

  template <typename Info>
  static Jpeg& Of(Info* info) {
    return *static_cast<Jpeg*>(info->client_data);
  }

  [[noreturn]] static void Fail(j_common_ptr info) { std::longjmp(Of(info).failure_, 1); }

  // libjpeg would go on with grey or noise after these. Its other warnings lose nothing.
  static void Warn(j_common_ptr info, int /*level*/) {
    const int code = info->err->msg_code;
    if (code == JWRN_JPEG_EOF && Of(info).lacks_end_) return;
    if (code == JWRN_JPEG_EOF || code == JWRN_HIT_MARKER || code == JWRN_HUFF_BAD_CODE || code == JWRN_MUST_RESYNC ||
        code == JWRN_ARITH_BAD_CODE) {
      Fail(info);
    }
  }

  static void CountScans(j_common_ptr info) {
    if (Of(info).info_.input_scan_number > kMaxScans) Fail(info);
  }

  // The whole file is in memory, so the segment is read where it lies.
  static boolean ReadApp1(j_decompress_ptr info) {
    jpeg_source_mgr& source = *info->src;
    const uint8_t* segment = source.next_input_byte;
    const size_t size = source.bytes_in_buffer < 2 ? SIZE_MAX : std::max(2, segment[0] << 8 | segment[1]);
    if (size > source.bytes_in_buffer) ERREXIT(info, JWRN_JPEG_EOF);
    source.next_input_byte += size;
    source.bytes_in_buffer -= size;

    Jpeg& self = Of(info);
    const size_t skipped = 2 + kExifPrefix.size();
    if (info->input_scan_number == 0 && !self.has_exif_ && size >= skipped &&
        std::memcmp(segment + 2, kExifPrefix.data(), kExifPrefix.size()) == 0) {
      self.has_exif_ = true;
      self.stored_.orientation = OrientationIn({segment + skipped, size - skipped});
    }
    return TRUE;
  }

  void ReadRows(const Pixels& rows) {
    std::array<JSAMPROW, 16> targets{};
    for (int64_t y = 0; y < rows.height;) {
      const auto count = static_cast<JDIMENSION>(std::min<int64_t>(targets.size(), rows.height - y));
      for (size_t i = 0; i < count; ++i) targets[i] = rows.MutableRow(y + i);
      const JDIMENSION read = jpeg_read_scanlines(&info_, targets.data(), count);
      if (read == 0) ERREXIT(&info_, JERR_TOO_LITTLE_DATA);
      y += read;
    }
  }

  template <typename Calls>
  void Call(const Calls& calls) {
    if (Completes(failure_, calls)) return;
    if (info_.input_scan_number > kMaxScans) {
      throw Error(Code::kResourceExhausted, "The JPEG has more than " + std::to_string(kMaxScans) + " scans");
    }
    const int code = errors_.msg_code;
    if (code == JERR_OUT_OF_MEMORY) throw std::bad_alloc();
    if (code == JWRN_JPEG_EOF || lacks_end_) throw CutShort("JPEG");
    std::array<char, JMSG_LENGTH_MAX> text{};
    errors_.format_message(reinterpret_cast<j_common_ptr>(&info_), text.data());
    if (code == JERR_BAD_PRECISION || code == JERR_SOF_UNSUPPORTED) {
      throw Error(Code::kInvalidArgument,
                  std::string("Expected a lossy JPEG of 8 bits. Convert this one to PNG: ") + text.data());
    }
    throw Damaged("JPEG", text.data());
  }

  jpeg_decompress_struct info_{};
  jpeg_error_mgr errors_{};
  jpeg_progress_mgr progress_{};
  std::jmp_buf failure_{};
  bool has_exif_ = false;
  bool lacks_end_ = false;
};

}  // namespace

std::unique_ptr<ImageCodec> OpenJpeg(Span file) {
  auto jpeg = std::make_unique<Jpeg>();
  jpeg->ReadHeader(file);
  return jpeg;
}

}  // namespace tensorfeed
