#include "kernels/transpose.h"

#include <algorithm>
#include <cstring>

#include "common/error.h"
#include "kernels/vectorised.h"

namespace tensorfeed {
namespace {

struct Axis {
  size_t length;
  size_t stride;  // In the input, in bytes.
};

// A width that is known at compile time makes each copy one instruction. Zero stands for any.
template <size_t kWidth>
void CopyStrided(const uint8_t* __restrict in, Axis axis, size_t width, uint8_t* __restrict out) {
  const size_t size = kWidth == 0 ? width : kWidth;
  for (size_t i = 0; i < axis.length; ++i) std::memcpy(out + i * size, in + i * axis.stride, size);
}

// Channels last to channels first, for three of them: one pass that fills all the planes.
template <size_t kWidth>
void SplitPlanes(const uint8_t* __restrict in, size_t pixels, uint8_t* __restrict first, uint8_t* __restrict second,
                 uint8_t* __restrict third) {
  for (size_t i = 0; i < pixels; ++i) {
    std::memcpy(first + i * kWidth, in + 3 * i * kWidth, kWidth);
    std::memcpy(second + i * kWidth, in + (3 * i + 1) * kWidth, kWidth);
    std::memcpy(third + i * kWidth, in + (3 * i + 2) * kWidth, kWidth);
  }
}

template <size_t kWidth>
void CopyPlanes(const uint8_t* in, Axis pixels, size_t /*width*/, uint8_t* out) {
  const size_t plane = pixels.length * kWidth;
  RunVectorised([=] { SplitPlanes<kWidth>(in, pixels.length, out, out + plane, out + 2 * plane); });
}

auto CopierFor(size_t width) {
  switch (width) {
    case 1:
      return CopyStrided<1>;
    case 2:
      return CopyStrided<2>;
    case 4:
      return CopyStrided<4>;
    case 8:
      return CopyStrided<8>;
    default:
      return CopyStrided<0>;
  }
}

// The output's axes, with those joined that stay neighbours.
std::vector<Axis> AxesOf(Span in, size_t width, const std::vector<size_t>& shape, const std::vector<size_t>& order) {
  std::vector<size_t> strides(shape.size());
  std::vector<size_t> numbers(shape.size());
  size_t bytes = width;
  bool overflows = false;
  for (size_t axis = shape.size(); axis-- > 0;) {
    numbers[axis] = axis;
    strides[axis] = bytes;
    overflows |= __builtin_mul_overflow(bytes, shape[axis], &bytes);
  }
  if (overflows || bytes != in.size ||
      !std::is_permutation(order.begin(), order.end(), numbers.begin(), numbers.end())) {
    throw Error(Code::kInvalidArgument, "The shape or the order of a transposition does not fit its array");
  }
  std::vector<Axis> axes;
  for (const size_t axis : order) {
    if (shape[axis] == 1) continue;
    if (!axes.empty() && axes.back().stride == shape[axis] * strides[axis]) {
      axes.back() = {axes.back().length * shape[axis], strides[axis]};
    } else {
      axes.push_back({shape[axis], strides[axis]});
    }
  }
  return axes;
}

}  // namespace

void Transpose(Span in, size_t width, const std::vector<size_t>& shape, const std::vector<size_t>& order,
               uint8_t* out) {
  if (in.size == 0) return;
  std::vector<Axis> axes = AxesOf(in, width, shape, order);
  if (!axes.empty() && axes.back().stride == width) {
    width *= axes.back().length;
    axes.pop_back();
  }
  const Axis inner = axes.empty() ? Axis{1, 0} : axes.back();
  if (!axes.empty()) axes.pop_back();

  auto copy = CopierFor(width);
  size_t copied = inner.length * width;
  const bool planar = inner.stride == 3 * width && !axes.empty() && axes.back().stride == width;
  if (planar && axes.back().length == 3 && (width == 1 || width == 4)) {
    copy = width == 1 ? CopyPlanes<1> : CopyPlanes<4>;
    copied *= 3;
    axes.pop_back();
  }
  std::vector<size_t> place(axes.size());
  size_t offset = 0;
  for (size_t filled = 0; filled < in.size; filled += copied) {
    copy(in.data + offset, inner, width, out + filled);
    for (size_t axis = axes.size(); axis-- > 0;) {
      offset += axes[axis].stride;
      if (++place[axis] < axes[axis].length) break;
      offset -= axes[axis].length * axes[axis].stride;
      place[axis] = 0;
    }
  }
}

}  // namespace tensorfeed
