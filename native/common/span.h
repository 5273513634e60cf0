#pragma once

#include <cstddef>
#include <cstdint>

namespace tensorfeed {

// Bytes that something else owns.
struct Span {
  const uint8_t* data = nullptr;
  size_t size = 0;
};

}  // namespace tensorfeed
