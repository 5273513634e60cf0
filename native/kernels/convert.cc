#include "kernels/convert.h"

#include <cmath>
#include <cstdint>
#include <limits>
#include <string>
#include <type_traits>

#include "common/error.h"
#include "kernels/half.h"
#include "kernels/vectorised.h"

namespace tensorfeed {
namespace {

struct Bool {
  uint8_t byte;
};

template <typename T>
constexpr bool kIsHalf = std::is_same_v<T, Float16> || std::is_same_v<T, Bfloat16>;

template <typename To, typename From>
[[gnu::always_inline]] inline To Cast(From from) {
  if constexpr (std::is_same_v<To, From>) {
    return from;
  } else if constexpr (std::is_same_v<From, Bool>) {
    return Cast<To>(static_cast<uint8_t>(from.byte != 0));
  } else if constexpr (kIsHalf<From>) {
    return Cast<To>(from.ToFloat());
  } else if constexpr (std::is_same_v<To, Bool>) {
    return {from != 0};
  } else if constexpr (kIsHalf<To>) {
    return To::FromFloat(static_cast<float>(from));
  } else if constexpr (std::is_floating_point_v<From> && std::is_integral_v<To>) {
    using Limits = std::numeric_limits<To>;
    if (from >= static_cast<From>(Limits::max())) return Limits::max();
    if (from <= static_cast<From>(Limits::min())) return Limits::min();
    return std::isnan(from) ? To{0} : static_cast<To>(from);
  } else {
    return static_cast<To>(from);  // NOLINT(bugprone-signed-char-misuse): int8 holds numbers, not characters.
  }
}

template <typename From, typename To>
struct Loop {
  const From* in;
  To* out;
  size_t count;
  std::optional<Affine> affine;

  void operator()() const {
    const From* __restrict source = in;
    To* __restrict target = out;
    const size_t size = count;
    if constexpr (std::is_floating_point_v<To>) {
      if (affine) {
        const auto factor = static_cast<To>(affine->factor);
        // Adding -0 changes nothing, where adding +0 would lose the sign of a zero.
        const To offset = affine->offset == 0 ? -To{0} : static_cast<To>(affine->offset);
        for (size_t i = 0; i < size; ++i) target[i] = Cast<To>(source[i]) * factor + offset;
        return;
      }
    }
    for (size_t i = 0; i < size; ++i) target[i] = Cast<To>(source[i]);
  }
};

template <typename Visitor>
void WithType(DType dtype, const Visitor& visit) {
  switch (dtype) {
    // NOLINTBEGIN(bugprone-branch-clone): the branches differ by type.
    case DType::kBool:
      return visit(Bool{});
    case DType::kInt8:
      return visit(int8_t{});
    case DType::kUint8:
      return visit(uint8_t{});
    case DType::kInt16:
      return visit(int16_t{});
    case DType::kUint16:
      return visit(uint16_t{});
    case DType::kInt32:
      return visit(int32_t{});
    case DType::kUint32:
      return visit(uint32_t{});
    case DType::kInt64:
      return visit(int64_t{});
    case DType::kUint64:
      return visit(uint64_t{});
    case DType::kFloat16:
      return visit(Float16{});
    case DType::kBfloat16:
      return visit(Bfloat16{});
    case DType::kFloat32:
      return visit(float{});
    case DType::kFloat64:
      return visit(double{});
    // NOLINTEND(bugprone-branch-clone)
    default:
      throw Error(Code::kInvalidArgument, "Expected a real dtype to cast, received " + std::string(InfoOf(dtype).name));
  }
}

}  // namespace

VectorLevel BestVectorLevel() {
#ifdef __x86_64__
  if (__builtin_cpu_supports("avx512bw") && __builtin_cpu_supports("avx512dq") && __builtin_cpu_supports("avx512vl")) {
    return VectorLevel::kAvx512;
  }
  if (__builtin_cpu_supports("avx2")) return VectorLevel::kAvx2;
#endif
  return VectorLevel::kBaseline;
}

void Convert(const Conversion& conversion, const void* in, void* out, size_t count, VectorLevel level) {
  if (conversion.affine && conversion.to != DType::kFloat32 && conversion.to != DType::kFloat64) {
    throw Error(Code::kInvalidArgument, "Scaling gives float32 or float64");
  }
  WithType(conversion.from, [&](auto from) {
    WithType(conversion.to, [&](auto to) {
      using From = decltype(from);
      using To = decltype(to);
      RunWidest(Loop<From, To>{static_cast<const From*>(in), static_cast<To*>(out), count, conversion.affine}, level);
    });
  });
}

}  // namespace tensorfeed
