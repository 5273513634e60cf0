#include "kernels/gather.h"

#include <gtest/gtest.h>

#include <cmath>

#include "test/support.h"

namespace tensorfeed::test {
namespace {

TEST(GatherRows, MatchesAByteAtATime) {
  constexpr size_t kRows = 37;
  Random random(1);
  for (const size_t row_bytes : {0, 1, 2, 3, 4, 8, 9, 784}) {
    const Bytes rows = Noise(kRows * row_bytes);
    for (const size_t count : {0, 1, 4, 5, 200}) {
      std::vector<double> positions(count);
      Bytes expected;
      for (double& position : positions) {
        const size_t row = random() % kRows;
        position = row;
        for (size_t i = 0; i < row_bytes; ++i) expected.push_back(rows[row * row_bytes + i]);
      }
      Bytes out(count * row_bytes);
      GatherRows(SpanOf(rows), row_bytes, positions.data(), count, out.data());
      EXPECT_EQ(out, expected) << count << " rows of " << row_bytes;
    }
  }
}

TEST(GatherRows, RefusesAPositionOutsideTheArray) {
  const Bytes three_rows_and_a_half(14);
  Bytes out(8);
  for (const double position : {-1.0, 3.0, 1e300, double{INFINITY}, double{NAN}}) {
    const std::array<double, 2> positions = {2, position};
    EXPECT_EQ(CodeThrownBy([&] { GatherRows(SpanOf(three_rows_and_a_half), 4, positions.data(), 2, out.data()); }),
              Code::kInvalidArgument)
        << position;
  }
}

TEST(GatherRanges, CopiesInOrderAndRefusesWhatDoesNotFit) {
  const Bytes bytes = {0, 1, 2, 3, 4, 5};
  Bytes out(4);
  const auto gather = [&](double start, double end) {
    const std::array<double, 3> starts = {4, 6, start};
    const std::array<double, 3> ends = {6, 6, end};
    GatherRanges(SpanOf(bytes), starts.data(), ends.data(), 3, out.data(), out.size());
  };
  gather(1, 3);
  EXPECT_EQ(out, (Bytes{4, 5, 1, 2}));
  for (const auto& range : {std::array<double, 2>{-1, 0}, {3, 2}, {5, 7}, {0, 3}, {NAN, 1}}) {
    EXPECT_EQ(CodeThrownBy([&] { gather(range[0], range[1]); }), Code::kInvalidArgument) << range[0];
  }
}

}  // namespace
}  // namespace tensorfeed::test
