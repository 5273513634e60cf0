#pragma once

#include <napi.h>

#include <optional>

#include "codec/codec.h"
#include "element/value.h"

namespace tensorfeed::addon {

// From a nest of arrays, objects, primitives and NDArrays.
Value FromJs(Napi::Value value);
Napi::Value ToJs(Napi::Env env, const Value& value);

// As ToJs. But if what lies at `path`, a list of keys, is large, it stays native, and a handle stands in its place.
Napi::Value ToJsWithHandle(Napi::Env env, Value value, const Napi::Array& path);
// Keeps a value native. FromJs takes the handle in its place, and empties it.
Napi::Value HandleOf(Napi::Env env, Value value);
// The same with its size, as a NativeBlockHandle.
Napi::Value SizedHandleOf(Napi::Env env, Value value);
// These empty a handle.
Napi::Value OpenBlockHandle(Napi::Value handle);
Value TakeBlockHandle(Napi::Value handle);

DType DTypeOf(Napi::Value name);
Codec CodecOf(Napi::Value name);

}  // namespace tensorfeed::addon
