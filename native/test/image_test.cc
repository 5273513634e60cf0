#include <gtest/gtest.h>

#include <algorithm>

#include "kernels/antialias_bytes.h"
#include "kernels/image_transform.h"
#include "kernels/transpose.h"
#include "test/support.h"

// test/builtins has the values. These run the edges of each loop under the sanitizers.
namespace tensorfeed::test {
namespace {

AxisPlan WholeAxis(int64_t length, int64_t resized, bool mirrored = false) {
  return {{0, length, mirrored}, resized, {0, resized, false}};
}

Pixels ImageOf(const Bytes& bytes, int64_t height, int64_t width, size_t channels) {
  return {bytes.data(), height, width, channels, DType::kUint8, width * channels, {}};
}

TEST(ImageTransform, KeepsFlatChannelsFlatAtEverySmallSize) {
  for (const Filter filter : {Filter::kNearest, Filter::kBilinear, Filter::kAntialias}) {
    ImageTransform transform(filter, {{DType::kFloat32, Affine{2, 1}, {}, {}}});
    for (size_t channels = 1; channels <= 6; ++channels) {
      for (int64_t from = 1; from <= 7; ++from) {
        Bytes image(from * (8 - from) * channels);
        for (size_t i = 0; i < image.size(); ++i) image[i] = 10 * (i % channels);
        for (int64_t to = 1; to <= 7; ++to) {
          std::vector<float> out(to * to * channels);
          transform.Run(ImageOf(image, from, 8 - from, channels), {WholeAxis(from, to), WholeAxis(8 - from, to, true)},
                        reinterpret_cast<uint8_t*>(out.data()), out.size() * sizeof(float));
          for (size_t i = 0; i < out.size(); ++i) ASSERT_NEAR(out[i], 20 * (i % channels) + 1, 1e-4);
        }
      }
    }
  }
}

TEST(ImageTransform, ResizesBytesOfThreeChannelsToTheSameBitsAsTheirFloats) {
  const std::vector<std::vector<ValueStep>> chains = {
      {}, {{DType::kFloat32, Affine{-1 / 255.0, 0}, {}, {}}}, {{DType::kFloat32, std::nullopt, {1, 2, 3}, {4, 5, 6}}}};
  for (int64_t from = 1; from <= 12; ++from) {
    const Bytes image = Noise(5 * from * 3, from);
    const std::vector<float> floats(image.begin(), image.end());
    const Pixels general{reinterpret_cast<const uint8_t*>(floats.data()), 5, from, 3, DType::kFloat32, from * 12UL, {}};
    for (int64_t to = 1; to <= 15; ++to) {
      const ImagePlan plan{WholeAxis(5, 4), WholeAxis(from, to, (from + to) % 2 == 0)};
      for (const auto& steps : chains) {
        Bytes actual(4 * to * 12);
        Bytes expected(actual.size());
        ImageTransform(Filter::kBilinear, steps).Run(ImageOf(image, 5, from, 3), plan, actual.data(), actual.size());
        ImageTransform(Filter::kBilinear, steps).Run(general, plan, expected.data(), expected.size());
        ASSERT_EQ(actual, expected) << from << " to " << to;
      }
    }
  }
}

Bytes Resized(Filter filter, const std::vector<ValueStep>& steps, const Pixels& image, const ImagePlan& plan) {
  Bytes out(plan.rows.after.length * plan.columns.after.length * image.channels);
  ImageTransform(filter, steps).Run(image, plan, out.data(), out.size());
  return out;
}

TEST(AntialiasBytes, IsWithinOneOfFloatsAndKeepsFlatImagesFlat) {
  const std::vector<ValueStep> rounding = {{DType::kFloat32, Affine{1, 0.5}, {}, {}}, {DType::kUint8, {}, {}, {}}};
  for (const int64_t from : {1, 5, 11, 33, 70, 94, 120}) {
    for (const int64_t to : {1, 4, 17, 40}) {
      const size_t channels = 1 + (from + to) % 4;
      const ImagePlan plan{WholeAxis(from, to), WholeAxis(from, to, true)};
      const Bytes noise = Noise(from * from * channels, from);
      const Bytes actual = Resized(Filter::kAntialiasBytes, {}, ImageOf(noise, from, from, channels), plan);
      const Bytes expected = Resized(Filter::kAntialias, rounding, ImageOf(noise, from, from, channels), plan);
      for (size_t i = 0; i < actual.size(); ++i) ASSERT_NEAR(actual[i], expected[i], 1) << from << " to " << to;
      for (const uint8_t value : {1, 77, 255}) {
        const Bytes flat(noise.size(), value);
        ASSERT_EQ(Resized(Filter::kAntialiasBytes, {}, ImageOf(flat, from, from, channels), plan),
                  Bytes(actual.size(), value));
      }
    }
  }
}

TEST(AntialiasBytes, GivesTheSameBitsWithAnyInstructions) {
  for (int64_t from = 7; from <= 90; from += 3) {
    for (const int64_t to : {5, 21, 50}) {
      for (const size_t channels : {1, 3, 4}) {
        const Sampling rows = SamplingOf(WholeAxis(97 - from, to), Filter::kAntialias);
        const Sampling columns = SamplingOf(WholeAxis(from, to, from % 2 == 0), Filter::kAntialias);
        const Bytes noise = Noise(rows.length * columns.length * channels, from);
        const Pixels image = ImageOf(noise, rows.length, columns.length, channels);
        AntialiasBytes best(image, rows, columns);
        AntialiasBytes plain(image, rows, columns, VectorLevel::kBaseline);
        for (int64_t first = 0; first < to; first += AntialiasBytes::kStripRows) {
          const Pixels actual = best.Strip(first);
          const Pixels expected = plain.Strip(first);
          for (int64_t y = 0; y < actual.height; ++y) {
            ASSERT_TRUE(std::equal(actual.Row(y), actual.Row(y) + to * channels, expected.Row(y)))
                << from << " to " << to;
          }
        }
      }
    }
  }
}

TEST(ImageTransform, RefusesPlansThatDoNotFit) {
  const Bytes image(6, 9);
  Bytes out(6, 1);
  const auto run = [&](const AxisPlan& rows) {
    ImageTransform(Filter::kNearest, {}).Run(ImageOf(image, 2, 3, 1), {rows, WholeAxis(3, 3)}, out.data(), out.size());
  };
  EXPECT_EQ(CodeThrownBy([&] { run(WholeAxis(2, 3)); }), Code::kInvalidArgument);
  EXPECT_EQ(CodeThrownBy([&] { run(WholeAxis(0, 2)); }), Code::kInvalidArgument);
  EXPECT_EQ(CodeThrownBy([&] { run({{0, 2, false}, 2, {1, 2, false}}); }), Code::kInvalidArgument);
  run({{1, 2, false}, 2, {0, 2, false}});
  EXPECT_EQ(out, (Bytes{9, 9, 9, 0, 0, 0}));
  run({{-9, 2, false}, 2, {0, 2, false}});
  EXPECT_EQ(out, Bytes(6, 0));
}

TEST(Transpose, RefusesAShapeOrAnOrderThatDoesNotFit) {
  const Bytes in = {1, 2, 3, 4, 5, 6};
  Bytes out(6);
  EXPECT_EQ(CodeThrownBy([&] { Transpose(SpanOf(in), 1, {2, 4}, {1, 0}, out.data()); }), Code::kInvalidArgument);
  EXPECT_EQ(CodeThrownBy([&] { Transpose(SpanOf(in), 1, {2, 3}, {1, 1}, out.data()); }), Code::kInvalidArgument);
  Transpose(SpanOf(in), 1, {2, 3}, {1, 0}, out.data());
  EXPECT_EQ(out, (Bytes{1, 4, 2, 5, 3, 6}));
}

TEST(Transpose, PutsThreeChannelsFirstInEachImageAtEveryLength) {
  for (const size_t width : {1, 2, 4}) {
    for (size_t pixels = 1; pixels <= 70; ++pixels) {
      Bytes in(2 * pixels * 3 * width);
      for (size_t i = 0; i < in.size(); ++i) in[i] = i % 251;
      Bytes out(in.size());
      Transpose(SpanOf(in), width, {2, pixels, 3}, {0, 2, 1}, out.data());
      for (size_t i = 0; i < in.size(); ++i) {
        const size_t value = i / width;
        const size_t place = (value / (3 * pixels) * 3 + value % 3) * pixels + value / 3 % pixels;
        ASSERT_EQ(out[place * width + i % width], in[i]);
      }
    }
  }
}

}  // namespace
}  // namespace tensorfeed::test
