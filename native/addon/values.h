#pragma once

#include <napi.h>

#include <optional>

#include "codec/codec.h"
#include "element/value.h"

namespace tensorfeed::addon {

// From a nest of arrays, objects, primitives and NDArrays.
Value FromJs(Napi::Value value);
Napi::Value ToJs(Napi::Env env, const Value& value);

DType DTypeOf(Napi::Value name);
Codec CodecOf(Napi::Value name);

}  // namespace tensorfeed::addon
