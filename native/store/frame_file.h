#pragma once

#include <string>

#include "codec/codec.h"
#include "element/value.h"

namespace tensorfeed {

// Writes a value as one frame. The file appears whole or not at all, and is on the disk when this returns.
void SaveFrame(const std::string& path, const Value& value, Codec codec);

Value LoadFrame(const std::string& path);

}  // namespace tensorfeed
