#pragma once

#include <cstddef>
#include <cstdint>

#include "common/dtype.h"
#include "element/buffer_pool.h"

namespace tensorfeed {

struct Rectangle {
  int64_t top = 0;
  int64_t left = 0;
  int64_t height = 0;
  int64_t width = 0;
};

// Rows of interleaved channels.
struct Pixels {
  const uint8_t* data = nullptr;
  int64_t height = 0;
  int64_t width = 0;
  size_t channels = 0;
  DType dtype = DType::kUint8;
  size_t row_stride = 0;  // In bytes.
  Buffer memory;          // Empty where something else owns the pixels.

  // The contents are whatever the memory's last user left.
  static Pixels Allocate(int64_t height, int64_t width, size_t channels, DType dtype) {
    const size_t stride = width * channels * InfoOf(dtype).width;
    const Buffer memory = BufferPool::Global().Allocate(height * stride);
    return {memory.data(), height, width, channels, dtype, stride, memory};
  }

  size_t pixel_bytes() const { return channels * InfoOf(dtype).width; }
  const uint8_t* Row(int64_t y) const { return data + y * row_stride; }
  uint8_t* MutableRow(int64_t y) const { return const_cast<uint8_t*>(Row(y)); }

  // A view, which must lie inside.
  Pixels Part(const Rectangle& part) const {
    return {Row(part.top) + part.left * pixel_bytes(), part.height, part.width, channels, dtype, row_stride, memory};
  }
};

}  // namespace tensorfeed
