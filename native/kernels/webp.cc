#include <webp/decode.h>
#include <webp/demux.h>

#include <cstring>
#include <new>
#include <string_view>

#include "common/error.h"
#include "kernels/image_codec.h"
#include "kernels/repack.h"

namespace tensorfeed {
namespace {

constexpr size_t kRiffHeaderBytes = 8;
constexpr std::string_view kExifPrefix("Exif\0\0", 6);

struct DeleteDemuxer {
  void operator()(WebPDemuxer* demuxer) const { WebPDemuxDelete(demuxer); }
};

// A still picture, or an animation's first frame on its canvas.
class Webp final : public ImageCodec {
 public:
  explicit Webp(Span file) {
    // EXIF data comes last, so even a file that has all its pixels must be whole.
    uint32_t declared = 0;
    std::memcpy(&declared, file.data + 4, sizeof(declared));
    if (declared > file.size - kRiffHeaderBytes) throw CutShort("WebP image");
    const WebPData data{file.data, file.size};
    const std::unique_ptr<WebPDemuxer, DeleteDemuxer> demuxer(WebPDemux(&data));
    WebPIterator frame{};
    if (!demuxer || WebPDemuxGetFrame(demuxer.get(), 1, &frame) == 0) {
      throw Damaged("WebP image", "its chunks do not describe a picture");
    }
    bitstream_ = {frame.fragment.bytes, frame.fragment.size};
    frame_ = {frame.y_offset, frame.x_offset, frame.height, frame.width};
    const bool alpha = frame.has_alpha != 0 || (WebPDemuxGetI(demuxer.get(), WEBP_FF_FORMAT_FLAGS) & ALPHA_FLAG) != 0;
    WebPDemuxReleaseIterator(&frame);

    stored_.height = WebPDemuxGetI(demuxer.get(), WEBP_FF_CANVAS_HEIGHT);
    stored_.width = WebPDemuxGetI(demuxer.get(), WEBP_FF_CANVAS_WIDTH);
    stored_.channels = alpha || !FillsCanvas() ? 4 : 3;
    stored_.orientation = OrientationOf(*demuxer);
  }

  // The whole frame is decoded, as libwebp's own cropping gives other colours at a part's edges.
  Pixels Decode(const Rectangle& part, size_t channels, DType dtype) override {
    const bool alpha = stored_.channels == 4 && channels % 2 == 0;
    const Pixels canvas = Pixels::Allocate(stored_.height, stored_.width, alpha ? 4 : 3, DType::kUint8);
    if (!FillsCanvas()) std::memset(canvas.MutableRow(0), 0, canvas.height * canvas.row_stride);
    DecodeInto(canvas.Part(frame_));
    return Repacked(canvas.Part(part), channels, dtype);
  }

 private:
  static Orientation OrientationOf(const WebPDemuxer& demuxer) {
    WebPChunkIterator found{};
    if (WebPDemuxGetChunk(&demuxer, "EXIF", 1, &found) == 0) return {};
    const Span exif{found.chunk.bytes, found.chunk.size};
    WebPDemuxReleaseChunkIterator(&found);
    // Some programs copy a JPEG's segment, prefix and all.
    const std::string_view text(reinterpret_cast<const char*>(exif.data), exif.size);
    const size_t skipped = text.substr(0, kExifPrefix.size()) == kExifPrefix ? kExifPrefix.size() : 0;
    return OrientationIn({exif.data + skipped, exif.size - skipped});
  }

  // The demuxer has checked that the frame lies inside the canvas.
  bool FillsCanvas() const { return frame_.height == stored_.height && frame_.width == stored_.width; }

  void DecodeInto(const Pixels& target) const {
    WebPDecoderConfig config{};
    if (WebPInitDecoderConfig(&config) == 0) {
      throw Error(Code::kFailedPrecondition, "libwebp is not the version that tensorfeed was built with. Build again");
    }
    WebPDecBuffer& output = config.output;
    output.colorspace = target.channels == 4 ? MODE_RGBA : MODE_RGB;
    output.is_external_memory = 1;
    output.u.RGBA = {target.MutableRow(0), static_cast<int>(target.row_stride),
                     (target.height - 1) * target.row_stride + target.width * target.channels};
    const VP8StatusCode status = WebPDecode(bitstream_.data, bitstream_.size, &config);
    if (status == VP8_STATUS_OUT_OF_MEMORY) throw std::bad_alloc();
    if (status == VP8_STATUS_NOT_ENOUGH_DATA) throw Damaged("WebP image", "its data ends before its last pixel");
    if (status != VP8_STATUS_OK || output.height != target.height || output.width != target.width) {
      throw Damaged("WebP image", "its pixels cannot be decoded");
    }
  }

  Span bitstream_;
  Rectangle frame_;
};

}  // namespace

std::unique_ptr<ImageCodec> OpenWebp(Span file) { return std::make_unique<Webp>(file); }

}  // namespace tensorfeed
