#include "formats/columns.h"

#include <gtest/gtest.h>

#include "kernels/look_up.h"
#include "test/support.h"

namespace tensorfeed::test {
namespace {

// One bit at a time, and so without the help of the code under test.
Bytes Packed(const std::vector<uint32_t>& values, size_t bit_width) {
  Bytes bytes(1 + ((values.size() * bit_width + 7) / 8));
  bytes[0] = static_cast<uint8_t>((values.size() + 7) / 8 * 2 + 1);
  for (size_t bit = 0; bit < values.size() * bit_width; ++bit) {
    bytes[1 + (bit / 8)] |= ((values[bit / bit_width] >> (bit % bit_width)) & 1U) << (bit % 8);
  }
  return bytes;
}

TEST(Columns, UnpacksEveryWidthAndLength) {
  Random random(1);
  for (size_t bit_width = 0; bit_width <= 32; ++bit_width) {
    for (size_t count = 1; count < 70; ++count) {
      std::vector<uint32_t> values(count);
      for (uint32_t& value : values) value = random() & ((uint64_t{1} << bit_width) - 1);
      std::vector<uint32_t> out(count);
      columns::DecodeHybrid(SpanOf(Packed(values, bit_width)), bit_width, out.data(), count);
      ASSERT_EQ(out, values);
    }
  }
}

TEST(Columns, ReadsRunsAndStopsAtTheCount) {
  Bytes out(5);
  EXPECT_EQ(columns::DecodeHybrid(SpanOf({4, 3, 200, 1, 2}), 2, out.data(), out.size()), 2U);
  EXPECT_EQ(out, Bytes({3, 3, 2, 2, 2}));
}

TEST(Columns, NoiseIsDecodedOrRefused) {
  std::vector<uint32_t> out(300);
  size_t refused = 0;
  for (uint64_t seed = 0; seed < 5000; ++seed) {
    const Bytes noise = Noise(seed % 90, seed);
    const Code code = CodeThrownBy([&] { columns::DecodeHybrid(SpanOf(noise), seed % 35, out.data(), seed % 300); });
    ASSERT_TRUE(code == Code::kOk || code == Code::kDataLoss);
    refused += code == Code::kDataLoss ? 1 : 0;
  }
  EXPECT_GT(refused, 500U);
}

TEST(Columns, LooksUpOnlyWhatADictionaryHas) {
  const Bytes dictionary = {1, 2, 3, 4};
  const std::vector<uint32_t> indices = {1, 0, 2};
  Bytes out(4);
  LookUp(SpanOf(dictionary), DType::kUint16, indices.data(), 2, DType::kUint16, out.data());
  EXPECT_EQ(out, Bytes({3, 4, 1, 2}));
  EXPECT_EQ(
      CodeThrownBy([&] { LookUp(SpanOf(dictionary), DType::kUint16, &indices[2], 1, DType::kUint16, out.data()); }),
      Code::kDataLoss);
}

TEST(Columns, CastsWhatItLooksUp) {
  const Bytes dictionary = {7, 200, 0};
  std::vector<uint32_t> indices(1300);
  for (size_t at = 0; at < indices.size(); ++at) indices[at] = at * at % 7 % 3;
  std::vector<double> out(indices.size());
  LookUp(SpanOf(dictionary), DType::kUint8, indices.data(), indices.size(), DType::kFloat64,
         reinterpret_cast<uint8_t*>(out.data()));
  for (size_t at = 0; at < indices.size(); ++at) ASSERT_EQ(out[at], dictionary[indices[at]]);
}

}  // namespace
}  // namespace tensorfeed::test
