#include "addon/values.h"

#include <algorithm>
#include <cstring>
#include <memory>
#include <string>
#include <utility>

#include "addon/buffers.h"
#include "addon/context.h"

namespace tensorfeed::addon {
namespace {

// Tells our handles from those of other addons.
constexpr napi_type_tag kHandleTag = {0x74656e736f726665, 0x65642068616e646c};

[[noreturn]] void Refuse(const std::string& message) { throw Error(Code::kInvalidArgument, message); }

Text TextOf(Napi::Value value) {
  const auto string = value.As<Napi::String>();
  Text text{string.Utf8Value(), false};
  // Converting to UTF-8 leaves this replacement character where a surrogate was unpaired.
  if (text.bytes.find("\xEF\xBF\xBD") == std::string::npos) return text;
  const std::u16string units = string.Utf16Value();
  return {std::string(reinterpret_cast<const char*>(units.data()), units.size() * 2), true};
}

BigInt BigIntOf(Napi::BigInt value) {
  size_t count = value.WordCount();
  BigInt integer{false, std::vector<uint64_t>(count)};
  int sign = 0;
  if (count > 0) value.ToWords(&sign, &count, integer.words.data());
  integer.negative = sign != 0;
  return integer;
}

Array ArrayOf(const Napi::Object& ndarray) {
  Array array;
  array.dtype = DTypeOf(ndarray.Get("dtype"));
  const auto shape = ndarray.Get("shape").As<Napi::Array>();
  if (shape.Length() > kMaxRank) Refuse("An array has more than " + std::to_string(kMaxRank) + " axes");
  for (uint32_t axis = 0; axis < shape.Length(); ++axis) array.shape.push_back(IntegerOf(shape.Get(axis)));

  const Napi::Value data = ndarray.Get("data");
  const size_t width = InfoOf(array.dtype).width;
  const uint64_t count = CountOf(array.shape);
  if (width > 0) array.buffers.push_back(ToBuffer(data));
  if (width > 0 ? array.buffers[0].size != count * width : data.As<Napi::Array>().Length() != count) {
    Refuse("An NDArray's data does not fill its shape: it was released, transferred or resized");
  }
  for (uint32_t i = 0; width == 0 && i < count; ++i) {
    const Napi::HandleScope scope(data.Env());
    const Napi::Value item = data.As<Napi::Array>().Get(i);
    if (array.dtype == DType::kString) {
      array.strings.push_back(TextOf(item));
    } else {
      array.buffers.push_back(ToBuffer(item));
    }
  }
  return array;
}

Value Read(Napi::Value value, size_t depth);

Value ReadObject(const Napi::Object& object, size_t depth) {
  if (depth >= kMaxDepth) Refuse("A value nests more than " + std::to_string(kMaxDepth) + " deep, or contains itself");
  const Napi::HandleScope scope(object.Env());
  if (object.IsArray()) {
    List list;
    const uint32_t length = object.As<Napi::Array>().Length();
    list.items.reserve(length);
    for (uint32_t i = 0; i < length; ++i) list.items.push_back(Read(object.Get(i), depth + 1));
    return {std::move(list)};
  }
  if (object.InstanceOf(Context::Of(object.Env()).ndarray_class.Value())) return {ArrayOf(object)};

  napi_value names = nullptr;
  const auto filter = static_cast<napi_key_filter>(napi_key_enumerable | napi_key_skip_symbols);
  NAPI_THROW_IF_FAILED(
      object.Env(),
      napi_get_all_property_names(object.Env(), object, napi_key_own_only, filter, napi_key_numbers_to_strings, &names),
      Value{});
  const Napi::Array keys(object.Env(), names);
  Record record;
  for (uint32_t i = 0; i < keys.Length(); ++i) {
    const Napi::Value key = keys.Get(i);
    record.keys.push_back(TextOf(key));
    record.items.push_back(Read(object.Get(key), depth + 1));
  }
  return {std::move(record)};
}

Value Read(Napi::Value value, size_t depth) {
  switch (value.Type()) {
    case napi_undefined:
      return {Undefined{}};
    case napi_null:
      return {Null{}};
    case napi_boolean:
      return {value.As<Napi::Boolean>().Value()};
    case napi_number:
      return {value.As<Napi::Number>().DoubleValue()};
    case napi_bigint:
      return {BigIntOf(value.As<Napi::BigInt>())};
    case napi_string:
      return {TextOf(value)};
    case napi_object:
      return ReadObject(value.As<Napi::Object>(), depth);
    case napi_external:
      if (value.As<Napi::External<Value>>().CheckTypeTag(&kHandleTag)) return TakeBlockHandle(value);
      [[fallthrough]];
    default:
      Refuse("A function or a symbol cannot be serialized");
  }
}

napi_typedarray_type TypedArrayTypeOf(DType dtype) {
  constexpr std::array<napi_typedarray_type, 14> kTypes = {
      napi_uint8_array,  napi_int8_array,    napi_uint8_array,    napi_int16_array,     napi_uint16_array,
      napi_int32_array,  napi_uint32_array,  napi_bigint64_array, napi_biguint64_array, napi_uint16_array,
      napi_uint16_array, napi_float32_array, napi_float64_array,  napi_float32_array};
  return kTypes.at(static_cast<size_t>(dtype));
}

constexpr size_t kMinHandleBytes = size_t{128} << 10;
// Beside an array this large, copying a small one can set off a collection, which would age the large one.
constexpr size_t kLendAllBytes = size_t{8} << 20;

Value* ChildOf(Value& value, Napi::Value key) {
  if (auto* list = std::get_if<List>(&value.content); list != nullptr && key.IsNumber()) {
    const auto at = static_cast<size_t>(IntegerOf(key));
    return at < list->items.size() ? &list->items[at] : nullptr;
  }
  if (auto* record = std::get_if<Record>(&value.content); record != nullptr && key.IsString()) {
    const std::string name = StringOf(key);
    for (size_t at = 0; at < record->keys.size(); ++at) {
      if (record->keys[at].bytes == name) return &record->items[at];
    }
  }
  return nullptr;
}

class Builder {
 public:
  explicit Builder(Napi::Env env, Value* sealed = nullptr, bool lends_all = false)
      : env_(env), sealed_(sealed), lends_all_(lends_all) {}

  Napi::Value operator()(const Value& value) const {
    return &value == sealed_ ? SizedHandleOf(env_, std::move(*sealed_)) : std::visit(*this, value.content);
  }
  Napi::Value operator()(Undefined /*unused*/) const { return env_.Undefined(); }
  Napi::Value operator()(Null /*unused*/) const { return env_.Null(); }
  Napi::Value operator()(bool flag) const { return Napi::Boolean::New(env_, flag); }
  Napi::Value operator()(double number) const { return Napi::Number::New(env_, number); }
  Napi::Value operator()(uint64_t length) const { return Napi::Number::New(env_, static_cast<double>(length)); }
  Napi::Value operator()(const Buffer& bytes) const { return ToUint8Array(env_, bytes); }
  Napi::Value operator()(const List& list) const { return ListOf(list.items); }

  Napi::Value operator()(const BigInt& integer) const {
    if (integer.words.empty()) return Napi::BigInt::New(env_, uint64_t{0});
    return Napi::BigInt::New(env_, integer.negative ? 1 : 0, integer.words.size(), integer.words.data());
  }

  Napi::Value operator()(const Text& text) const {
    if (!text.utf16) return Napi::String::New(env_, text.bytes);
    std::u16string units(text.bytes.size() / 2, u'\0');
    std::memcpy(units.data(), text.bytes.data(), text.bytes.size());
    return Napi::String::New(env_, units);
  }

  Napi::Value operator()(const Record& record) const {
    auto object = Napi::Object::New(env_);
    for (size_t i = 0; i < record.items.size(); ++i) {
      const Napi::HandleScope scope(env_);
      // Defined, not assigned: a key named __proto__ is a key like any other.
      object.DefineProperty(Napi::PropertyDescriptor::Value((*this)(record.keys[i]).As<Napi::Name>(),
                                                            (*this)(record.items[i]), napi_default_jsproperty));
    }
    return object;
  }

  Napi::Value operator()(const Array& array) const {
    const std::string_view dtype = InfoOf(array.dtype).name;
    return Context::Of(env_).ndarray_class.New(
        {Napi::String::New(env_, dtype.data(), dtype.size()), ListOf(array.shape), DataOf(array)});
  }

 private:
  template <typename T>
  Napi::Value ListOf(const std::vector<T>& items) const {
    auto list = Napi::Array::New(env_);
    for (uint32_t i = 0; i < items.size(); ++i) {
      const Napi::HandleScope scope(env_);
      list.Set(i, (*this)(items[i]));
    }
    return list;
  }

  Napi::Value DataOf(const Array& array) const {
    if (array.dtype == DType::kString) return ListOf(array.strings);
    if (array.dtype == DType::kBytes) return ListOf(array.buffers);
    const Buffer& buffer = array.buffers.front();
    const size_t slot_bytes = array.dtype == DType::kComplex64 ? sizeof(float) : InfoOf(array.dtype).width;
    const Napi::ArrayBuffer memory = lends_all_ && buffer.size > 0 ? Lend(env_, buffer) : ToArrayBuffer(env_, buffer);
    napi_value data = nullptr;
    NAPI_THROW_IF_FAILED(
        env_, napi_create_typedarray(env_, TypedArrayTypeOf(array.dtype), buffer.size / slot_bytes, memory, 0, &data),
        Napi::Value());
    return {env_, data};
  }

  Napi::Env env_;
  Value* sealed_;
  bool lends_all_;
};

}  // namespace

Value FromJs(Napi::Value value) { return Read(value, 0); }

Napi::Value ToJs(Napi::Env env, const Value& value) { return Builder(env)(value); }

Napi::Value ToJsWithHandle(Napi::Env env, Value value, const Napi::Array& path) {
  Value* part = &value;
  for (uint32_t depth = 0; part != nullptr && depth < path.Length(); ++depth) part = ChildOf(*part, path.Get(depth));
  return Builder(env, part != nullptr && BytesOf(*part) >= kMinHandleBytes ? part : nullptr)(value);
}

Napi::Value HandleOf(Napi::Env env, Value value) {
  const auto free = [](Napi::Env /*env*/, Value* held) { std::unique_ptr<Value>(held).reset(); };
  const auto handle = Napi::External<Value>::New(env, std::make_unique<Value>(std::move(value)).release(), free);
  handle.TypeTag(&kHandleTag);
  return handle;
}

Napi::Value SizedHandleOf(Napi::Env env, Value value) {
  auto result = Napi::Object::New(env);
  result.Set("bytes", BytesOf(value));
  result.Set("handle", HandleOf(env, std::move(value)));
  return result;
}

Napi::Value OpenBlockHandle(Napi::Value handle) {
  const Value value = TakeBlockHandle(handle);
  return Builder(handle.Env(), nullptr, BytesOf(value) >= kLendAllBytes)(value);
}

Value TakeBlockHandle(Napi::Value handle) { return std::exchange(*handle.As<Napi::External<Value>>().Data(), {}); }

DType DTypeOf(Napi::Value name) {
  const std::optional<DType> dtype = DTypeNamed(StringOf(name));
  if (!dtype) Refuse("Unknown dtype " + StringOf(name));
  return *dtype;
}

Codec CodecOf(Napi::Value name) {
  const std::optional<Codec> codec = CodecNamed(StringOf(name));
  if (!codec) Refuse("Unknown codec " + StringOf(name));
  return *codec;
}

}  // namespace tensorfeed::addon
