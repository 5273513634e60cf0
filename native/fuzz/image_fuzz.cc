#include <zlib.h>

#include <cstring>

#include "fuzz/support.h"
#include "kernels/image_transform.h"

// The system's image libraries are not instrumented, so this explores the code around them, and all of the BMP reader.
namespace tensorfeed::fuzz {
namespace {

// Otherwise nearly every change to a PNG would end at a checksum.
void MendChecksums(Bytes& file) {
  if (file.size() < 8 || std::memcmp(file.data(), "\x89PNG", 4) != 0) return;
  for (size_t at = 8; at + 12 <= file.size();) {
    uint32_t length = 0;
    std::memcpy(&length, &file[at], 4);
    length = __builtin_bswap32(length);
    if (length > file.size() - at - 12) return;
    const uint32_t checksum = __builtin_bswap32(crc32(0, &file[at + 4], length + 4));
    std::memcpy(&file[at + 8 + length], &checksum, 4);
    at += length + 12;
  }
}

// Otherwise nearly every change to a WebP's length would end at its header. A file that claims more stays cut short.
void MendRiffSize(Bytes& file) {
  if (file.size() < 12 || std::memcmp(file.data(), "RIFF", 4) != 0 || file[7] != 0) return;
  const auto size = static_cast<uint32_t>(file.size() - 8);
  std::memcpy(&file[4], &size, 4);
}

DecodeOptions AnyOptions(test::Random& random) {
  const bool indices = random() % 4 == 0;
  return {indices ? 1 : random() % 5, random() % 4 == 0 ? DType::kUint16 : DType::kUint8, true, 1 << 16, indices};
}

Window AnyWindow(int64_t size, int64_t padding, test::Random& random) {
  const auto start = static_cast<int64_t>(random() % size) - padding;
  return {start, 1 + static_cast<int64_t>(random() % (size + padding - start)), random() % 2 == 0};
}

AxisPlan AnyPlan(int64_t size, test::Random& random) {
  const Window before = AnyWindow(size, random() % 4 == 0 ? 3 : 0, random);
  const int64_t resized = random() % 3 == 0 ? before.length : 1 + static_cast<int64_t>(random() % 40);
  return {before, resized, AnyWindow(resized, 0, random)};
}

// Decoding only the part that a plan needs must give what the whole picture gives.
void ComparePartWithWhole(Span file, const DecodeOptions& options, const Pixels& whole, test::Random& random) {
  const ImagePlan plan{AnyPlan(whole.height, random), AnyPlan(whole.width, random)};
  const std::vector<double> by_channel(whole.channels, 3);
  ImageTransform transform(static_cast<Filter>(random() % (whole.dtype == DType::kUint8 ? 4 : 3)),
                           {{DType::kFloat32, Affine{0.5, 1}, {}, {}}, {DType::kFloat32, {}, by_channel, by_channel}});
  Bytes expected(plan.rows.after.length * plan.columns.after.length * whole.channels * sizeof(float));
  Bytes found(expected.size());
  transform.Run(whole, plan, expected.data(), expected.size());
  ImageFile image(file, options);
  transform.Run(image, plan, found.data(), found.size());
  Require(found == expected, "a part has the values that it has in the whole");
}

}  // namespace

std::vector<Bytes> Seeds() { return {}; }

void Try(Span input) {
  Bytes file = test::Copy(input);
  MendChecksums(file);
  MendRiffSize(file);
  test::Random random(crc32(0, input.data, input.size));
  const DecodeOptions options = AnyOptions(random);
  Pixels whole;
  const bool sound = Accepts([&] {
    ImageFile image(test::SpanOf(file), options);
    whole = image.Decode({0, 0, image.height(), image.width()});
    Require(whole.height == image.height() && whole.width == image.width() && whole.channels == image.channels(),
            "the header tells the shape");
  });
  if (sound) ComparePartWithWhole(test::SpanOf(file), options, whole, random);
}

}  // namespace tensorfeed::fuzz
