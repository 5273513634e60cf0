#include <algorithm>
#include <string_view>

#include "formats/json_columns.h"
#include "fuzz/support.h"

namespace tensorfeed::fuzz {

std::vector<Bytes> Seeds() {
  constexpr std::string_view kLines = R"({"t":[1,2],"f":[0.5,-0],"m":{"id":7,"s":"\u00e9","ok":true}}
{"t":[],"f":[1e3],"m":{"id":-9007199254740993,"s":"","ok":false}})";
  return {Bytes(kLines.begin(), kLines.end())};
}

void Try(Span input) {
  std::vector<Span> lines;
  for (size_t start = 0; start < input.size; start += lines.back().size + 1) {
    const uint8_t* first = input.data + start;
    lines.push_back({first, static_cast<size_t>(std::find(first, input.data + input.size, '\n') - first)});
  }
  json::ParseLines(
      lines, {{{"t"}, DType::kUint16, false}, {{"f"}, DType::kFloat32, false}, {{"m", "id"}, DType::kInt64, true}});
}

}  // namespace tensorfeed::fuzz
