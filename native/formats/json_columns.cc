#include "formats/json_columns.h"

#include <simdjson.h>

#include <algorithm>
#include <cmath>
#include <limits>
#include <memory>
#include <string_view>
#include <type_traits>
#include <utility>

namespace tensorfeed::json {
namespace {

using simdjson::dom::element;

// The parser takes over ten times a line's size.
constexpr size_t kMaxLineBytes = size_t{16} << 20;
constexpr size_t kMaxNesting = 16;
// Past it, an integer becomes a bigint or an error.
constexpr int64_t kMaxSafeInteger = (int64_t{1} << 53) - 1;

template <typename T>
Array ArrayOf(DType dtype, const std::vector<T>& values) {
  const Span bytes{reinterpret_cast<const uint8_t*>(values.data()), values.size() * sizeof(T)};
  return {dtype, {values.size()}, {BufferPool::Global().Copy(bytes)}, {}};
}

// Gathers the values of one place in the lines. Each `Add` gives false for a value that does not belong there.
class Field {
 public:
  Field() = default;
  Field(const Field&) = delete;
  Field& operator=(const Field&) = delete;
  virtual ~Field() = default;

  // simdjson reads -0 as the integer 0, so `doubts_sign` is set where that would show.
  virtual bool Add(element value, bool& doubts_sign) = 0;
  virtual void Finish(const std::vector<std::string>& path, std::vector<Column>& columns) = 0;
};

template <typename T>
class Numbers final : public Field {
 public:
  Numbers(DType dtype, bool primitive, bool lists) : dtype_(dtype), primitive_(primitive), lists_(lists) {}

  bool Add(element value, bool& doubts_sign) override {
    if (!lists_) return Convert(value, values_.emplace_back(), doubts_sign);
    simdjson::dom::array items;
    if (value.get(items) != simdjson::SUCCESS) return false;
    // A line that is short enough cannot have so many items that their count saturates.
    const size_t count = items.size();
    lengths_.push_back(static_cast<double>(count));
    values_.resize(values_.size() + count);
    T* out = values_.data() + (values_.size() - count);
    for (const element item : items) {
      if (!Convert(item, *out++, doubts_sign)) return false;
    }
    return true;
  }

  void Finish(const std::vector<std::string>& path, std::vector<Column>& columns) override {
    columns.push_back({path, primitive_, ArrayOf(dtype_, values_), {}});
    if (lists_) columns.back().lengths = ArrayOf(DType::kFloat64, lengths_);
  }

 private:
  static bool Convert(element value, T& out, bool& doubts_sign) {
    using Limits = std::numeric_limits<T>;
    if (value.is_int64()) {
      const int64_t integer = value.get_int64().value_unsafe();
      if constexpr (std::is_floating_point_v<T>) {
        doubts_sign = doubts_sign || integer == 0;
        out = static_cast<T>(static_cast<double>(integer));
        return integer >= -kMaxSafeInteger && integer <= kMaxSafeInteger;
      } else {
        out = static_cast<T>(integer);
        return integer >= int64_t{Limits::min()} && integer <= int64_t{Limits::max()};
      }
    }
    if constexpr (std::is_floating_point_v<T>) {
      double real = 0;
      if (value.get(real) != simdjson::SUCCESS || std::abs(real) > static_cast<double>(kMaxSafeInteger)) return false;
      out = static_cast<T>(real);
      return true;
    }
    return false;
  }

  const DType dtype_;
  const bool primitive_;
  const bool lists_;
  std::vector<T> values_;
  std::vector<double> lengths_;
};

class Booleans final : public Field {
 public:
  bool Add(element value, bool& /*doubts_sign*/) override {
    bool truth = false;
    if (value.get(truth) != simdjson::SUCCESS) return false;
    values_.push_back(truth ? 1 : 0);
    return true;
  }

  void Finish(const std::vector<std::string>& path, std::vector<Column>& columns) override {
    columns.push_back({path, true, ArrayOf(DType::kBool, values_), {}});
  }

 private:
  std::vector<uint8_t> values_;
};

class Strings final : public Field {
 public:
  bool Add(element value, bool& /*doubts_sign*/) override {
    std::string_view text;
    if (value.get(text) != simdjson::SUCCESS) return false;
    values_.push_back({std::string(text), false});
    return true;
  }

  void Finish(const std::vector<std::string>& path, std::vector<Column>& columns) override {
    const size_t count = values_.size();
    columns.push_back({path, true, {DType::kString, {count}, {}, std::move(values_)}, {}});
  }

 private:
  std::vector<Text> values_;
};

class Objects final : public Field {
 public:
  using Members = std::vector<std::pair<std::string, std::unique_ptr<Field>>>;

  explicit Objects(Members members) : members_(std::move(members)) {}

  bool Add(element value, bool& doubts_sign) override {
    simdjson::dom::object object;
    if (value.get(object) != simdjson::SUCCESS || object.size() != members_.size()) return false;
    auto member = members_.begin();
    for (const auto [key, inner] : object) {
      if (key != member->first || !member->second->Add(inner, doubts_sign)) return false;
      ++member;
    }
    return true;
  }

  void Finish(const std::vector<std::string>& path, std::vector<Column>& columns) override {
    std::vector<std::string> inner = path;
    inner.emplace_back();
    for (auto& [key, field] : members_) {
      inner.back() = key;
      field->Finish(inner, columns);
    }
  }

 private:
  Members members_;
};

std::unique_ptr<Field> NumbersOf(DType dtype, bool primitive, bool lists) {
  const auto of = [&](auto zero) { return std::make_unique<Numbers<decltype(zero)>>(dtype, primitive, lists); };
  // clang-format off
  switch (dtype) {
    case DType::kInt8: return of(int8_t{});
    case DType::kUint8: return of(uint8_t{});
    case DType::kInt16: return of(int16_t{});
    case DType::kUint16: return of(uint16_t{});
    case DType::kInt32: return of(int32_t{});
    case DType::kUint32: return of(uint32_t{});
    case DType::kInt64: return of(int64_t{});
    case DType::kFloat32: return of(float{});
    case DType::kFloat64: return of(double{});
    default: return nullptr;
  }
  // clang-format on
}

// The field for values like `first`, or null if no column can hold them.
std::unique_ptr<Field> FieldFor(element first, std::vector<std::string>& path, const std::vector<FieldType>& types) {
  const auto type = std::find_if(types.begin(), types.end(), [&](const FieldType& own) { return own.path == path; });
  if (type != types.end()) return NumbersOf(type->dtype, type->primitive, first.is_array() && !type->primitive);
  if (first.is_number()) return NumbersOf(DType::kFloat64, true, false);
  if (first.is_string()) return std::make_unique<Strings>();
  if (first.is_bool()) return std::make_unique<Booleans>();

  simdjson::dom::object object;
  if (first.get(object) != simdjson::SUCCESS || object.size() == 0 || path.size() >= kMaxNesting) return nullptr;
  Objects::Members members;
  std::vector<std::string_view> keys;
  for (const auto [key, inner] : object) {
    keys.push_back(key);
    path.emplace_back(key);
    members.emplace_back(key, FieldFor(inner, path, types));
    path.pop_back();
    if (members.back().second == nullptr) return nullptr;
  }
  std::sort(keys.begin(), keys.end());
  if (std::adjacent_find(keys.begin(), keys.end()) != keys.end()) return nullptr;
  return std::make_unique<Objects>(std::move(members));
}

bool MayHaveNegativeZero(Span line) {
  const std::string_view text(reinterpret_cast<const char*>(line.data), line.size);
  for (size_t at = text.find("-0"); at != std::string_view::npos; at = text.find("-0", at + 2)) {
    if (at + 2 < text.size() && std::string_view(",]} \t").find(text[at + 2]) != std::string_view::npos) return true;
  }
  return false;
}

}  // namespace

std::optional<std::vector<Column>> ParseLines(const std::vector<Span>& lines, const std::vector<FieldType>& types) {
  simdjson::dom::parser parser(kMaxLineBytes);
  std::unique_ptr<Field> root;
  std::vector<std::string> path;
  for (const Span line : lines) {
    element value;
    if (line.size == 0 || parser.parse(line.data, line.size).get(value) != simdjson::SUCCESS) return std::nullopt;
    if (root == nullptr && value.is_object()) root = FieldFor(value, path, types);
    bool doubts_sign = false;
    if (root == nullptr || !root->Add(value, doubts_sign)) return std::nullopt;
    if (doubts_sign && MayHaveNegativeZero(line)) return std::nullopt;
  }
  if (root == nullptr) return std::nullopt;
  std::vector<Column> columns;
  root->Finish(path, columns);
  return columns;
}

}  // namespace tensorfeed::json
