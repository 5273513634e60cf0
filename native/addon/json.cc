#include "addon/context.h"
#include "addon/parts.h"
#include "addon/values.h"
#include "formats/json_columns.h"

namespace tensorfeed::addon {
namespace {

json::FieldType FieldTypeOf(Napi::Value value) {
  const auto type = value.As<Napi::Object>();
  return {VectorOf(type.Get("path"), StringOf), DTypeOf(type.Get("dtype")), type.Get("primitive").ToBoolean().Value()};
}

Napi::Value ParseJsonLines(const Napi::CallbackInfo& info) {
  const std::vector<json::FieldType> types = VectorOf(info[3], FieldTypeOf);
  auto columns = json::ParseLines(PartsOf(info[0], info[1], info[2]), types);
  if (!columns) return {};
  List listed;
  for (json::Column& column : *columns) {
    List path;
    for (std::string& key : column.path) path.items.push_back({Text{std::move(key), false}});
    List fields{{{std::move(path)}, {column.primitive}}};
    fields.items.push_back({std::move(column.values)});
    if (column.lengths) fields.items.push_back({std::move(*column.lengths)});
    listed.items.push_back({std::move(fields)});
  }
  return SizedHandleOf(info.Env(), {std::move(listed)});
}

}  // namespace

void ExportJson(Napi::Object exports) { Export(exports, "parseJsonLines", ParseJsonLines); }

}  // namespace tensorfeed::addon
