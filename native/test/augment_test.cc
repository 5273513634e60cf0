#include "kernels/augment.h"

#include <gtest/gtest.h>

#include <random>
#include <vector>

#include "common/error.h"

namespace tensorfeed {
namespace {

using Program = std::vector<double>;

struct Image {
  Image(int64_t height, int64_t width, size_t channels) : values(height * width * channels) {
    std::mt19937 random(height + width);
    for (uint8_t& value : values) value = static_cast<uint8_t>(random());
    pixels = {values.data(), height, width, channels, DType::kUint8, width * channels, {}};
  }

  // The result has exactly its size, so that the sanitizer sees any write past it.
  std::vector<uint8_t> Run(const Program& program, size_t bytes, VectorLevel level = BestVectorLevel()) const {
    std::vector<uint8_t> out(bytes);
    Augment(pixels, program.data(), program.size(), out.data(), out.size(), level);
    return out;
  }

  std::vector<uint8_t> values;
  Pixels pixels;
};

Program WithFill(Program program, size_t channels) {
  program.insert(program.end(), channels, 7);
  program[1] = static_cast<double>(program.size() - 2);
  return program;
}

TEST(Augment, StaysInsideAndAgreesAtEveryLevel) {
  for (const size_t channels : {1, 3}) {
    const std::vector<Program> programs = {{0, 1, 1000},
                                           {1, 1, 0.3},
                                           {2, 1, 1.7},
                                           {3, 1, -0.5},
                                           {3, 1, 0.499},
                                           {4, 1, 1.9},
                                           {5, 1, 0},
                                           {6, 1, 256},
                                           {7, 0},
                                           {8, 0},
                                           {9, 1, static_cast<double>(channels)},
                                           WithFill({10, 0, 0.9, -0.4, 3, 0.4, 0.9, -2}, channels),
                                           WithFill({10, 0, 1e99, 0, -1e99, 0, -1e50, 1}, channels),
                                           WithFill({11, 0, 0.9, -0.4, 3, 0.4, 0.9, -2}, channels),
                                           WithFill({11, 0, 1e99, 0, -1e99, 0, -1e50, 1}, channels),
                                           {12, 10, 5, 0.1, 0.2, 0.4, 0.2, 0.1, 3, 0.25, 0.5, 0.25},
                                           WithFill({14, 0, 0, 0, 1, 1}, channels),
                                           {15, 5, 0, 0, 1, 1, 99}};
    for (const auto& [height, width] : {std::pair{1, 1}, {1, 9}, {9, 1}, {2, 2}, {3, 33}, {31, 67}}) {
      const Image image(height, width, channels);
      const size_t bytes = image.values.size();
      for (const Program& program : programs) {
        EXPECT_EQ(image.Run(program, bytes), image.Run(program, bytes, VectorLevel::kBaseline)) << program[0];
      }
      for (const double border : {0, 1, 2, 3}) {
        const auto padded =
            image.Run(WithFill({13, 0, border, 5, 0, 4, 7}, channels), (height + 7) * (width + 9) * channels);
        EXPECT_EQ(padded[5 * channels], image.values[0]);
      }
    }
  }
}

TEST(Augment, RefusesWhatDoesNotFit) {
  const Image image(4, 5, 3);
  for (const Program& program : std::vector<Program>{{16, 0},
                                                     {0},
                                                     {0, 2, 1},
                                                     {0, 0},
                                                     {0, 1, -1},
                                                     {9, 1, 1},
                                                     {12, 3, 2, 0.5, 0.5},
                                                     WithFill({14, 0, 2, 0, 3, 1}, 3),
                                                     WithFill({14, 0, 0, 0, 1, 1}, 2)}) {
    EXPECT_THROW(image.Run(program, image.values.size()), Error) << program[0];
  }
  EXPECT_THROW(image.Run({}, 59), Error);
}

}  // namespace
}  // namespace tensorfeed
