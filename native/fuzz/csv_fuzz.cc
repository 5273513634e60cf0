#include <cstring>
#include <string>

#include "formats/csv.h"
#include "fuzz/support.h"

namespace tensorfeed::fuzz {
namespace {

void CheckNumbers(const csv::Table& table, size_t place) {
  std::vector<double> quick(table.rows);
  std::vector<double> plain(table.rows);
  for (const uint8_t mark : {'.', ','}) {
    const auto left = csv::ReadNumbers(table, {{place, mark, 7, quick.data()}});
    Require(left == csv::ReadNumbers(table, {{place, mark, 7, plain.data()}}, false),
            "every processor leaves the same cells");
    for (size_t at = 1; at < left.size(); at += 2) quick[left[at]] = plain[left[at]] = 0;
    Require(std::memcmp(quick.data(), plain.data(), table.rows * sizeof(double)) == 0, "every processor reads alike");
  }
}

void CheckTexts(const csv::Table& table, size_t place) {
  Bytes packed(table.text.size);
  std::vector<int32_t> lengths(table.rows);
  size_t left = csv::PackTexts(table, place, packed.data(), packed.size(), lengths.data());
  for (size_t row = 0; row < table.rows; ++row) {
    if (lengths[row] >= 0) left -= lengths[row];
    Require(-1 - lengths[row] < static_cast<int32_t>(row), "a cell repeats only an earlier one");
  }
  Require(left == 0, "the lengths add up");
}

}  // namespace

std::vector<Bytes> Seeds() {
  const std::string text = "a rather long first cell,-12.5,\"a\"\"b\nc\"|x,007,\"1,5\"|x,1e300,123456789012345";
  return {Bytes(text.begin(), text.end())};
}

// Rows end at a bar, so that they may hold line breaks.
void Try(Span input) {
  std::vector<Span> rows = {{input.data, 0}};
  for (size_t at = 0; at < input.size; ++at) {
    if (input.data[at] == '|') {
      rows.push_back({input.data + at + 1, 0});
    } else {
      ++rows.back().size;
    }
  }
  for (const csv::Dialect dialect : {csv::Dialect{',', true, 3}, {',', false, 2}, {';', true, 1}}) {
    std::vector<uint32_t> bounds(rows.size() * (dialect.width + 1));
    if (!csv::CutRows(input, rows, dialect, bounds.data())) continue;
    for (size_t place = 0; place < dialect.width; ++place) {
      CheckNumbers({input, bounds.data(), rows.size(), dialect}, place);
      CheckTexts({input, bounds.data(), rows.size(), dialect}, place);
    }
  }
}

}  // namespace tensorfeed::fuzz
