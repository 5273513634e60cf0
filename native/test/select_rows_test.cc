#include "store/select_rows.h"

#include <gtest/gtest.h>

#include <cstring>

#include "test/support.h"

namespace tensorfeed::test {
namespace {

template <typename T>
Value Numbers(DType dtype, std::vector<uint64_t> shape, const std::vector<T>& values) {
  const Buffer buffer = BufferPool::Global().Allocate(values.size() * sizeof(T));
  if (!values.empty()) std::memcpy(buffer.data(), values.data(), buffer.size);
  return {Array{dtype, std::move(shape), {buffer}, {}}};
}

Value Packed(const Bytes& bytes, const std::vector<double>& starts, const std::vector<double>& ends) {
  return {Record{{{"bytes"}, {"starts"}, {"ends"}},
                 {Numbers(DType::kUint8, {bytes.size()}, bytes), Numbers(DType::kFloat64, {starts.size()}, starts),
                  Numbers(DType::kFloat64, {ends.size()}, ends)}}};
}

Value Lists(const std::vector<int16_t>& values, const std::vector<double>& lengths) {
  return {Record{
      {{"values"}, {"lengths"}},
      {Numbers(DType::kInt16, {values.size() / 2, 2}, values), Numbers(DType::kFloat64, {lengths.size()}, lengths)}}};
}

Value ListOf(std::vector<Value> items) { return {List{std::move(items)}}; }

TEST(SelectRows, GivesTheRowsOfEachKindOfFieldInTheOrderAskedFor) {
  const Value table = ListOf({Numbers<int32_t>(DType::kInt32, {4, 2}, {0, 1, 10, 11, 20, 21, 30, 31}),
                              {Array{DType::kString, {4}, {}, {{"a"}, {"b"}, {"c"}, {"d"}}}},
                              ListOf({{0.0}, {1.0}, {2.0}, {3.0}}),
                              Packed({1, 9, 2, 2, 4, 4, 4}, {0, 2, 4, 4}, {1, 4, 4, 7}),
                              Lists({1, 2, 3, 4, 5, 6, 7, 8}, {1, 1, 0, 2}),
                              Lists({}, {0, 0, 0, 0}),
                              {Null{}}});
  const Value expected = ListOf({Numbers<int32_t>(DType::kInt32, {3, 2}, {20, 21, 30, 31, 0, 1}),
                                 {Array{DType::kString, {3}, {}, {{"c"}, {"d"}, {"a"}}}},
                                 ListOf({{2.0}, {3.0}, {0.0}}),
                                 Packed({4, 4, 4, 1}, {0, 0, 3}, {0, 3, 4}),
                                 Lists({5, 6, 7, 8, 1, 2}, {0, 2, 1}),
                                 Lists({}, {0, 0, 0}),
                                 {Null{}}});
  EXPECT_TRUE(Same(SelectRows(table, {{2, 2}, {1, 0}, {0, 1}}), expected));
}

TEST(SelectRows, SharesALongRunOfRecords) {
  const Bytes bytes = Noise(100'000);
  const Value table = ListOf({Packed(bytes, {0, 10, 50'001}, {9, 50'000, 100'000})});
  const Value rest = SelectRows(table, {{1, 2}});
  EXPECT_TRUE(Same(rest, ListOf({Packed(Copy({&bytes[10], 99'990}), {0, 49'991}, {49'990, 99'990})})));
  const auto bytes_in = [](const Value& value) {
    const auto& packed = std::get<Record>(std::get<List>(value.content).items[0].content);
    return std::get<Array>(packed.items[0].content).buffers[0].data();
  };
  EXPECT_EQ(bytes_in(rest), bytes_in(table) + 10);
}

TEST(SelectRows, RefusesRowsThatAreNotThere) {
  for (const Value& field : {Numbers<int32_t>(DType::kInt32, {2}, {0, 1}), ListOf({{0.0}, {1.0}}),
                             Packed({1, 2}, {0, 1}, {1, 2}), Lists({1, 2}, {1, 0})}) {
    for (const auto& ranges : std::vector<std::vector<RowRange>>{{{1, 2}}, {{UINT32_MAX, 2}}, {{0, 2}, {0, 2}}}) {
      EXPECT_EQ(CodeThrownBy([&] { SelectRows(ListOf({field}), ranges); }), Code::kInvalidArgument);
    }
  }
  EXPECT_EQ(CodeThrownBy([] { SelectRows(ListOf({Packed({1}, {0}, {2})}), {{0, 1}}); }), Code::kInvalidArgument);
  EXPECT_EQ(CodeThrownBy([] { SelectRows(ListOf({Lists({1, 2}, {1, 1})}), {{0, 1}}); }), Code::kInvalidArgument);
}

}  // namespace
}  // namespace tensorfeed::test
