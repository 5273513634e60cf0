#include "kernels/bmp_header.h"

#include <algorithm>
#include <cstdlib>
#include <initializer_list>
#include <string>

#include "common/error.h"
#include "kernels/image_codec.h"

namespace tensorfeed {
namespace {

// Places in the file.
constexpr size_t kPixelOffsetAt = 10;
constexpr size_t kInfoAt = 14;
constexpr size_t kCompressionAt = 30;
constexpr size_t kColourCountAt = 46;
constexpr size_t kMasksAt = 54;

// The kinds of header are told by their sizes.
constexpr uint32_t kCoreBytes = 12;
constexpr uint32_t kOs2Bytes = 64;
constexpr uint32_t kBytesWithAlphaMask = 56;

constexpr uint32_t kPlain = 0;
constexpr uint32_t kRuns8 = 1;
constexpr uint32_t kRuns4 = 2;
constexpr uint32_t kMasks = 3;
constexpr uint32_t kMasksWithAlpha = 6;

uint32_t NumberAt(Span file, size_t offset, size_t bytes) {
  if (offset + bytes > file.size) throw CutShort("BMP");
  uint32_t value = 0;
  for (size_t i = bytes; i > 0; --i) value = value << 8 | file.data[offset + i - 1];
  return value;
}

bool IsAmong(uint32_t value, std::initializer_list<uint32_t> values) {
  return std::find(values.begin(), values.end(), value) != values.end();
}

void CheckCoding(uint32_t info_bytes, uint32_t compression, uint32_t bits) {
  // From 3 on, OS/2 means other codings by these numbers.
  const bool masks = info_bytes != kOs2Bytes && IsAmong(compression, {kMasks, kMasksWithAlpha});
  if (compression > kRuns4 && !masks) {
    throw Error(Code::kInvalidArgument, "Expected a BMP of plain or run-length pixels, received one of compression " +
                                            std::to_string(compression) + ". Convert it to PNG");
  }
  if (bits == 64) throw Error(Code::kInvalidArgument, "Expected a BMP of at most 32 bits a pixel. Convert it to PNG");
  const bool fits = masks                   ? IsAmong(bits, {16, 24, 32})
                    : compression == kPlain ? IsAmong(bits, {1, 2, 4, 8, 16, 24, 32})
                                            : bits == (compression == kRuns8 ? 8 : 4);
  if (!fits) throw Damaged("BMP", "its coding has no pixels of " + std::to_string(bits) + " bits");
}

BitField FieldOf(uint32_t mask) {
  if (mask == 0) return {};
  const int shift = __builtin_ctz(mask);
  const uint32_t most = mask >> shift;
  if ((most & (most + 1)) != 0) throw Damaged("BMP", "a channel's bits do not lie together");
  return {shift, most};
}

// Without masks, the spare bits of a pixel are not alpha.
std::array<BitField, 4> PlainFields(uint32_t bits) {
  if (bits == 16) return {{{10, 31}, {5, 31}, {0, 31}, {}}};
  return {{{16, 255}, {8, 255}, {0, 255}, {}}};
}

std::array<BitField, 4> ReadFields(Span file, size_t count, uint32_t bits) {
  std::array<BitField, 4> fields;
  const uint32_t whole_pixel = UINT32_MAX >> (32 - bits);
  for (size_t at = 0; at < count; ++at) fields[at] = FieldOf(NumberAt(file, kMasksAt + 4 * at, 4) & whole_pixel);
  if ((fields[0].most | fields[1].most | fields[2].most) == 0) throw Damaged("BMP", "its colours have no bits");
  return fields;
}

Palette ReadPalette(Span file, size_t start, size_t count, size_t entry_bytes) {
  Palette palette;
  for (size_t index = 0; index < count; ++index) {
    const uint32_t colour = NumberAt(file, start + index * entry_bytes, 3);
    palette.colours[index] = {static_cast<uint8_t>(colour >> 16), static_cast<uint8_t>(colour >> 8),
                              static_cast<uint8_t>(colour), 255};
  }
  return palette;
}

}  // namespace

BmpHeader ReadBmpHeader(Span file) {
  const uint32_t info_bytes = NumberAt(file, kInfoAt, 4);
  if (!IsAmong(info_bytes, {kCoreBytes, 40, 52, kBytesWithAlphaMask, kOs2Bytes, 108, 124})) {
    throw Damaged("BMP", "no kind of header has " + std::to_string(info_bytes) + " bytes");
  }
  const bool core = info_bytes == kCoreBytes;
  const size_t side_bytes = core ? 2 : 4;
  const size_t sides_at = kInfoAt + 4;
  const int64_t height = static_cast<int32_t>(NumberAt(file, sides_at + side_bytes, side_bytes));
  BmpHeader header;
  header.width = static_cast<int32_t>(NumberAt(file, sides_at, side_bytes));
  header.height = std::abs(height);
  header.top_down = height < 0;
  if (header.width < 1 || header.height < 1) throw Damaged("BMP", "it has no pixels");

  // The number of planes, always 1, lies between.
  header.bits = NumberAt(file, sides_at + 2 * side_bytes + 2, 2);
  const uint32_t compression = core ? kPlain : NumberAt(file, kCompressionAt, 4);
  CheckCoding(info_bytes, compression, header.bits);
  header.run_lengths = compression == kRuns8 || compression == kRuns4;

  // Some programs leave the pixels' offset at 0, or count only the headers. The pixels then follow what is read here.
  size_t offset = NumberAt(file, kPixelOffsetAt, 4);
  const size_t info_end = kInfoAt + info_bytes;
  if (header.indexed()) {
    const size_t entry_bytes = core ? 3 : 4;
    const size_t most = size_t{1} << header.bits;
    const size_t declared = core ? 0 : NumberAt(file, kColourCountAt, 4);
    const size_t count = declared == 0 ? most : declared;
    if (offset <= info_end) offset = info_end + count * entry_bytes;
    header.palette =
        ReadPalette(file, info_end, std::min({count, most, (offset - info_end) / entry_bytes}), entry_bytes);
  } else if (compression == kPlain) {
    header.fields = PlainFields(header.bits);
    offset = std::max(offset, info_end);
  } else {
    // The masks lie at one place, whether the header takes them in or ends before them.
    const size_t count = compression == kMasksWithAlpha || info_bytes >= kBytesWithAlphaMask ? 4 : 3;
    header.fields = ReadFields(file, count, header.bits);
    offset = std::max({offset, info_end, kMasksAt + 4 * count});
  }
  if (offset > file.size) throw CutShort("BMP");
  header.pixels = {file.data + offset, file.size - offset};
  return header;
}

}  // namespace tensorfeed
