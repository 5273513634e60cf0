#include <algorithm>
#include <vector>

#include "addon/buffers.h"
#include "addon/context.h"
#include "addon/parts.h"
#include "addon/values.h"
#include "formats/csv.h"
#include "kernels/stack.h"

// src/native/table-types.ts describes the arguments.
namespace tensorfeed::addon {
namespace {

using Napi::CallbackInfo;

// A typed array that must have room for `count` values.
template <typename T>
T* RoomFor(size_t count, Napi::Value typed_array) {
  const Span span = SpanOf(typed_array);
  if (span.size / sizeof(T) < count) throw Error(Code::kInternal, "An array is too short for its table");
  return reinterpret_cast<T*>(const_cast<uint8_t*>(span.data));
}

Napi::Value ToNumbers(Napi::Env env, const std::vector<uint32_t>& numbers) {
  auto list = Napi::Uint32Array::New(env, numbers.size());
  std::copy(numbers.begin(), numbers.end(), list.Data());
  return list.As<Napi::Value>();
}

csv::Dialect DialectOf(const CallbackInfo& info) {
  return {static_cast<uint8_t>(IntegerOf(info[2])), info[3].As<Napi::Boolean>().Value(),
          static_cast<uint32_t>(IntegerOf(info[4]))};
}

csv::Table TableOf(const CallbackInfo& info) {
  const csv::Dialect dialect = DialectOf(info);
  const Span bounds = SpanOf(info[1]);
  const size_t rows = bounds.size / sizeof(uint32_t) / (dialect.width + 1);
  return {SpanOf(info[0]), reinterpret_cast<const uint32_t*>(bounds.data), rows, dialect};
}

size_t PlaceIn(const csv::Table& table, Napi::Value number) {
  const auto place = static_cast<size_t>(IntegerOf(number));
  if (place >= table.dialect.width) throw Error(Code::kInternal, "A column lies outside its table");
  return place;
}

Napi::Value CutCsvRows(const CallbackInfo& info) {
  const csv::Dialect dialect = DialectOf(info);
  const std::vector<Span> rows = PartsOf(info[0], info[5], info[6]);
  auto* bounds = RoomFor<uint32_t>(rows.size() * (dialect.width + 1), info[1]);
  const auto multiline = csv::CutRows(SpanOf(info[0]), rows, dialect, bounds);
  return multiline ? ToNumbers(info.Env(), *multiline) : Napi::Value();
}

Napi::Value ReadCsvNumbers(const CallbackInfo& info) {
  const csv::Table table = TableOf(info);
  const auto list = info[5].As<Napi::Array>();
  std::vector<csv::NumberColumn> columns(list.Length());
  for (uint32_t at = 0; at < columns.size(); ++at) {
    const auto column = list.Get(at).As<Napi::Array>();
    columns[at] = {PlaceIn(table, column.Get(0U)), static_cast<uint8_t>(IntegerOf(column.Get(1U))),
                   column.Get(2U).As<Napi::Number>().DoubleValue(), RoomFor<double>(table.rows, column.Get(3U))};
  }
  return ToNumbers(info.Env(), csv::ReadNumbers(table, columns));
}

Napi::Value PackCsvTexts(const CallbackInfo& info) {
  const csv::Table table = TableOf(info);
  const size_t bytes = csv::PackTexts(table, PlaceIn(table, info[5]), RoomFor<uint8_t>(0, info[6]),
                                      SpanOf(info[6]).size, RoomFor<int32_t>(table.rows, info[7]));
  return ToNumber(info.Env(), static_cast<int64_t>(bytes));
}

Napi::Value StackArrays(const CallbackInfo& info) {
  const auto arrays = info[0].As<Napi::Array>();
  const auto dtypes = info[1].As<Napi::Array>();
  const auto count = static_cast<size_t>(IntegerOf(info[2]));
  const DType to = DTypeOf(info[3]);
  std::vector<StackInput> inputs(arrays.Length());
  for (uint32_t at = 0; at < inputs.size(); ++at) {
    const DType from = DTypeOf(dtypes.Get(at));
    inputs[at] = {from, RoomFor<uint8_t>(count * InfoOf(from).width, arrays.Get(at))};
  }
  Stack(inputs, count, to, RoomFor<uint8_t>(count * inputs.size() * InfoOf(to).width, info[4]));
  return {};
}

}  // namespace

void ExportTables(Napi::Object exports) {
  Export(exports, "cutCsvRows", CutCsvRows);
  Export(exports, "readCsvNumbers", ReadCsvNumbers);
  Export(exports, "packCsvTexts", PackCsvTexts);
  Export(exports, "stack", StackArrays);
}

}  // namespace tensorfeed::addon
