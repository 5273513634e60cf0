#include <gif_lib.h>

#include <algorithm>
#include <array>
#include <cstring>
#include <new>
#include <string>
#include <vector>

#include "common/error.h"
#include "kernels/image_codec.h"
#include "kernels/repack.h"

namespace tensorfeed {
namespace {

struct RowPass {
  int64_t first;
  int64_t step;
};

constexpr std::array<RowPass, 4> kInterlacedPasses = {{{0, 8}, {4, 8}, {2, 4}, {1, 2}}};

struct CloseGif {
  void operator()(GifFileType* gif) const { DGifCloseFile(gif, nullptr); }
};

// The first frame, on the file's screen. It is read by rows, as DGifSlurp would keep all frames with no limit.
class Gif final : public ImageCodec {
 public:
  explicit Gif(Span file) : unread_(file) {
    int code = 0;
    gif_.reset(DGifOpen(this, Read, &code));
    if (!gif_) Fail(code);
    SkipToFrame();
    Check(DGifGetImageDesc(gif_.get()));
    const GifImageDesc& frame = gif_->Image;
    if (frame.Height < 1 || frame.Width < 1) throw Damaged("GIF", "its first frame is empty");
    // Some programs write too small a screen. It grows, so that the pixel limit also bounds the frame.
    stored_.height = std::max(gif_->SHeight, frame.Top + frame.Height);
    stored_.width = std::max(gif_->SWidth, frame.Left + frame.Width);
    stored_.channels = transparent_ == NO_TRANSPARENT_COLOR ? 3 : 4;
    stored_.index_bits = 8;
  }

  Pixels Decode(const Rectangle& part, size_t channels, DType dtype) override {
    return Coloured(DecodeIndices(part), FramePalette(), channels, dtype);
  }

  // Every row is read, so that whether a file is refused does not depend on the crop.
  Pixels DecodeIndices(const Rectangle& part) override {
    const GifImageDesc& frame = gif_->Image;
    // Around the frame lies the transparent index, or else 0, as in Pillow.
    const auto around = static_cast<uint8_t>(std::max(transparent_, 0));
    Pixels indices = Pixels::Allocate(part.height, part.width, 1, DType::kUint8);
    std::memset(indices.MutableRow(0), around, part.height * indices.row_stride);
    std::vector<uint8_t> row(stored_.width, around);
    const auto read = [&](RowPass pass) {
      for (int64_t y = pass.first; y < frame.Height; y += pass.step) {
        Check(DGifGetLine(gif_.get(), &row[frame.Left], frame.Width));
        const int64_t place = frame.Top + y - part.top;
        if (place >= 0 && place < part.height) std::copy_n(&row[part.left], part.width, indices.MutableRow(place));
      }
    };
    if (frame.Interlace) {
      for (const RowPass pass : kInterlacedPasses) read(pass);
    } else {
      read({0, 1});
    }
    return indices;
  }

 private:
  static int Read(GifFileType* gif, GifByteType* out, int wanted) {
    auto& self = *static_cast<Gif*>(gif->UserData);
    Span& unread = self.unread_;
    const auto size = static_cast<size_t>(wanted);
    if (size > unread.size) {
      self.ran_out_ = true;
      return 0;
    }
    std::copy_n(unread.data, size, out);
    unread = {unread.data + size, unread.size - size};
    return wanted;
  }

  void SkipToFrame() {
    for (;;) {
      GifRecordType type = UNDEFINED_RECORD_TYPE;
      Check(DGifGetRecordType(gif_.get(), &type));
      if (type == IMAGE_DESC_RECORD_TYPE) return;
      if (type != EXTENSION_RECORD_TYPE) throw Damaged("GIF", "it has no frame");
      ReadExtension();
    }
  }

  // A block's first byte is its length.
  void ReadExtension() {
    int kind = 0;
    GifByteType* block = nullptr;
    Check(DGifGetExtension(gif_.get(), &kind, &block));
    GraphicsControlBlock control{};
    if (kind == GRAPHICS_EXT_FUNC_CODE && block != nullptr &&
        DGifExtensionToGCB(block[0], block + 1, &control) == GIF_OK) {
      transparent_ = control.TransparentColor;
    }
    while (block != nullptr) Check(DGifGetExtensionNext(gif_.get(), &block));
  }

  // The format leaves the colours of a file with no table to the reader. They are greys here.
  Palette FramePalette() const {
    const ColorMapObject* table = gif_->Image.ColorMap != nullptr ? gif_->Image.ColorMap : gif_->SColorMap;
    Palette palette;
    for (int index = 0; index < (table != nullptr ? table->ColorCount : 256); ++index) {
      const auto grey = static_cast<uint8_t>(index);
      const GifColorType colour = table != nullptr ? table->Colors[index] : GifColorType{grey, grey, grey};
      palette.colours[index] = {colour.Red, colour.Green, colour.Blue, 255};
    }
    if (transparent_ != NO_TRANSPARENT_COLOR) palette.colours[transparent_][3] = 0;
    return palette;
  }

  // giflib does not pass on every failed read.
  void Check(int status) const {
    if (status != GIF_OK || ran_out_) Fail(gif_->Error);
  }

  [[noreturn]] void Fail(int code) const {
    if (ran_out_) throw CutShort("GIF");
    if (code == D_GIF_ERR_NOT_ENOUGH_MEM) throw std::bad_alloc();
    // giflib reports a code size of over 8 bits as a failed read.
    const char* reason = code == D_GIF_ERR_READ_FAILED ? nullptr : GifErrorString(code);
    throw Damaged("GIF", reason != nullptr ? reason : "its first frame cannot be decoded");
  }

  Span unread_;
  bool ran_out_ = false;
  int transparent_ = NO_TRANSPARENT_COLOR;
  std::unique_ptr<GifFileType, CloseGif> gif_;
};

}  // namespace

std::unique_ptr<ImageCodec> OpenGif(Span file) { return std::make_unique<Gif>(file); }

}  // namespace tensorfeed
