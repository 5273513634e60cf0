#include "kernels/convert.h"

#include <gtest/gtest.h>

#include <cmath>
#include <cstring>
#include <limits>

#include "test/support.h"

namespace tensorfeed {

// The same source without sanitizers: see CMakeLists.txt.
decltype(Convert) ConvertVectorised;

namespace test {
namespace {

// The reference works in long double, which holds every value of every dtype exactly.
using Exact = long double;
static_assert(std::numeric_limits<Exact>::digits >= 64);

struct FloatFormat {
  int exponent_bits;
  int fraction_bits;

  int bias() const { return (1 << (exponent_bits - 1)) - 1; }

  Exact Decode(uint64_t bits) const {
    const uint64_t one = uint64_t{1} << fraction_bits;
    const uint64_t fraction = bits % one;
    const int exponent = (bits >> fraction_bits) % (1 << exponent_bits);
    Exact size =
        std::ldexp(Exact(exponent == 0 ? fraction : fraction + one), std::max(exponent, 1) - bias() - fraction_bits);
    if (exponent == 2 * bias() + 1) size = fraction == 0 ? INFINITY : NAN;
    return bits >> (exponent_bits + fraction_bits) != 0 ? -size : size;
  }

  Exact Round(Exact number) const {
    if (!std::isfinite(number) || number == 0) return number;
    const int step = std::max(std::ilogb(number), 1 - bias()) - fraction_bits;
    const Exact rounded = std::ldexp(std::rint(std::ldexp(number, -step)), step);
    return std::fabs(rounded) >= std::ldexp(Exact{2}, bias()) ? std::copysign(Exact{INFINITY}, number) : rounded;
  }
};

std::optional<FloatFormat> FormatOf(DType dtype) {
  if (dtype == DType::kFloat16) return FloatFormat{5, 10};
  if (dtype == DType::kBfloat16) return FloatFormat{8, 7};
  if (dtype == DType::kFloat32) return FloatFormat{8, 23};
  if (dtype == DType::kFloat64) return FloatFormat{11, 52};
  return std::nullopt;
}

Exact ModulusOf(DType dtype) { return std::ldexp(Exact{1}, 8 * InfoOf(dtype).width); }
Exact LowestOf(DType dtype) { return InfoOf(dtype).name[0] == 'i' ? -ModulusOf(dtype) / 2 : 0; }
Exact HighestOf(DType dtype) { return LowestOf(dtype) + ModulusOf(dtype) - 1; }

Exact ValueAt(const Bytes& bytes, DType dtype, size_t index) {
  uint64_t bits = 0;
  std::memcpy(&bits, &bytes[index * InfoOf(dtype).width], InfoOf(dtype).width);
  if (const auto format = FormatOf(dtype)) return format->Decode(bits);
  return bits > HighestOf(dtype) ? bits - ModulusOf(dtype) : bits;
}

Exact ReferenceCast(Exact number, DType from, DType to) {
  if (from == to) return number;
  if (from == DType::kBool || to == DType::kBool) return number != 0 ? 1 : 0;
  if (const auto format = FormatOf(to)) {
    // The 16-bit formats are reached through float32.
    return format->Round(to == DType::kFloat64 ? number : FormatOf(DType::kFloat32)->Round(number));
  }
  // Adding 0 turns -0 into the integers' only zero.
  if (FormatOf(from)) return std::isnan(number) ? 0 : std::clamp(std::trunc(number), LowestOf(to), HighestOf(to)) + 0;
  const Exact wrapped = std::fmod(number, ModulusOf(to)) + 0;
  if (wrapped > HighestOf(to)) return wrapped - ModulusOf(to);
  return wrapped < LowestOf(to) ? wrapped + ModulusOf(to) : wrapped;
}

template <typename T>
void AppendEdges(Bytes& bytes) {
  std::vector<T> edges = {0, 0.5, 1.5, 65504, 65520, T{0x1p-25}, T{0x3p-25}, 2049, 2051, 257, 259, INFINITY, NAN};
  for (const int bits : {7, 8, 15, 16, 31, 32, 63, 64}) {
    const T power = std::ldexp(T{1}, bits);
    edges.insert(edges.end(), {power, power - 1, power + 1, std::nextafter(power, T{0})});
  }
  for (const T edge : edges) {
    const std::array<T, 2> both = {edge, -edge};
    bytes = Joined({bytes, Copy({reinterpret_cast<const uint8_t*>(both.data()), sizeof both})});
  }
}

// An odd count, so that each vector loop has a tail.
Bytes InputsOf(DType dtype) {
  const size_t width = InfoOf(dtype).width;
  Bytes bytes = Joined({Bytes(width, 0), Bytes(width, 0xFF), Noise(301 * width)});
  if (dtype == DType::kFloat32) AppendEdges<float>(bytes);
  if (dtype == DType::kFloat64) AppendEdges<double>(bytes);
  return bytes;
}

void ExpectEveryKernelGives(const Conversion& conversion, const Bytes& in,
                            const std::function<Exact(Exact)>& reference) {
  const size_t count = in.size() / InfoOf(conversion.from).width;
  const auto run = [&](decltype(Convert) convert, int level) {
    Bytes out(count * InfoOf(conversion.to).width);
    convert(conversion, in.data(), out.data(), count, static_cast<VectorLevel>(level));
    return out;
  };
  SCOPED_TRACE(testing::Message() << InfoOf(conversion.from).name << " to " << InfoOf(conversion.to).name);
  const Bytes out = run(Convert, 0);
  for (size_t i = 0; i < count; ++i) {
    const Exact expected = reference(ValueAt(in, conversion.from, i));
    const Exact actual = ValueAt(out, conversion.to, i);
    ASSERT_TRUE(std::isnan(expected) ? std::isnan(actual)
                                     : actual == expected && std::signbit(actual) == std::signbit(expected))
        << ValueAt(in, conversion.from, i) << " gave " << actual << ", not " << expected;
  }
  for (int level = 0; level <= static_cast<int>(BestVectorLevel()); ++level) {
    EXPECT_TRUE(run(Convert, level) == out) << "level " << level;
    EXPECT_TRUE(run(ConvertVectorised, level) == out) << "vectorised, level " << level;
  }
}

void ExpectCasts(DType from, DType to, const Bytes& in) {
  ExpectEveryKernelGives({from, to, {}}, in, [=](Exact number) { return ReferenceCast(number, from, to); });
}

std::vector<DType> RealDTypes() {
  std::vector<DType> dtypes;
  for (int i = 0; i <= static_cast<int>(DType::kFloat64); ++i) dtypes.push_back(static_cast<DType>(i));
  return dtypes;
}

TEST(Convert, CastsBetweenAllRealDTypes) {
  for (const DType from : RealDTypes()) {
    for (const DType to : RealDTypes()) ExpectCasts(from, to, InputsOf(from));
  }
}

TEST(Convert, CastsEverySixteenBitFloat) {
  Bytes all;
  for (unsigned bits = 0; bits <= UINT16_MAX; ++bits) all.insert(all.end(), {uint8_t(bits), uint8_t(bits >> 8)});
  ExpectCasts(DType::kFloat16, DType::kFloat32, all);
  ExpectCasts(DType::kBfloat16, DType::kFloat32, all);
  ExpectCasts(DType::kBfloat16, DType::kFloat16, all);
  ExpectCasts(DType::kFloat16, DType::kBfloat16, all);
}

template <typename T>
void ExpectScales(DType to) {
  for (const DType from : RealDTypes()) {
    for (const Affine affine : {Affine{1.0 / 255, 0}, Affine{-1.0 / 127.5, 0.3}}) {
      ExpectEveryKernelGives({from, to, affine}, InputsOf(from), [=](Exact number) {
        // Rounded after each step, never fused.
        const volatile T product = static_cast<T>(ReferenceCast(number, from, to)) * static_cast<T>(affine.factor);
        return affine.offset == 0 ? product : product + static_cast<T>(affine.offset);
      });
    }
  }
}

TEST(Convert, ScalesAfterTheCast) {
  ExpectScales<float>(DType::kFloat32);
  ExpectScales<double>(DType::kFloat64);
}

TEST(Convert, RefusesWhatItCannotDo) {
  for (const Conversion& conversion :
       {Conversion{DType::kString, DType::kFloat32, {}}, Conversion{DType::kFloat32, DType::kComplex64, {}},
        Conversion{DType::kUint8, DType::kInt32, Affine{2, 0}}}) {
    EXPECT_EQ(CodeThrownBy([&] { Convert(conversion, nullptr, nullptr, 0); }), Code::kInvalidArgument);
  }
}

}  // namespace
}  // namespace test
}  // namespace tensorfeed
