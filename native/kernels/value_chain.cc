#include "kernels/value_chain.h"

#include <algorithm>
#include <cstring>
#include <utility>

#include "common/error.h"
#include "kernels/vectorised.h"

namespace tensorfeed {
namespace {

constexpr size_t kPieceValues = 1024;
constexpr size_t kLineValues = 64;

std::vector<uint8_t> Repeated(const std::vector<double>& pattern, DType dtype, size_t count) {
  std::vector<double> values(count);
  for (size_t i = 0; i < count; ++i) values[i] = pattern[i % pattern.size()];
  std::vector<uint8_t> bytes(count * InfoOf(dtype).width);
  Convert({DType::kFloat64, dtype, std::nullopt}, values.data(), bytes.data(), count);
  return bytes;
}

// `in` may be `out`.
template <typename From, typename To>
void Normalize(const void* in, const void* mean, const void* deviation, void* out, size_t count) {
  RunWidest([=] {
    const auto* source = static_cast<const From*>(in);
    const To* __restrict means = static_cast<const To*>(mean);
    const To* __restrict deviations = static_cast<const To*>(deviation);
    auto* target = static_cast<To*>(out);
    for (size_t i = 0; i < count; ++i) target[i] = (static_cast<To>(source[i]) - means[i]) / deviations[i];
  });
}

// Null for the rarer dtypes, which are cast first.
auto NormalizerFor(DType from, DType to) -> decltype(&Normalize<float, float>) {
  if (to == DType::kFloat64) return from == to ? Normalize<double, double> : nullptr;
  if (from == DType::kUint8) return Normalize<uint8_t, float>;
  return from == to ? Normalize<float, float> : nullptr;
}

}  // namespace

ValueChain::ValueChain(DType from, const std::vector<ValueStep>& steps, size_t channels)
    : from_(from), piece_(kPieceValues) {
  if (InfoOf(from).width == 0) throw Error(Code::kInvalidArgument, "Expected numbers to convert");
  const bool by_channel =
      std::any_of(steps.begin(), steps.end(), [](const auto& step) { return step.mean.size() > 1; });
  if (by_channel && channels > 0) {
    // Whole cache lines too, where that is short enough.
    const size_t step = channels <= kPieceValues / kLineValues ? channels * kLineValues : channels;
    piece_ = std::max<size_t>(1, kPieceValues / step) * step;
  }
  for (const ValueStep& step : steps) {
    Stage stage{{to(), step.to, step.affine}, {}, {}};
    if (!step.mean.empty()) {
      if ((step.to != DType::kFloat32 && step.to != DType::kFloat64) || step.deviation.size() != step.mean.size() ||
          (step.mean.size() != 1 && step.mean.size() != channels)) {
        throw Error(Code::kInvalidArgument, "Normalizing gives floats, and takes a mean for each channel or for all");
      }
      stage.mean = Repeated(step.mean, step.to, piece_);
      stage.deviation = Repeated(step.deviation, step.to, piece_);
    }
    stages_.push_back(std::move(stage));
  }
  if (stages_.size() > 1) scratch_.fill(std::vector<uint8_t>(piece_ * sizeof(double)));
}

std::optional<Affine> ValueChain::AsScaling() const {
  if (from_ != DType::kFloat32 || to() != DType::kFloat32 || stages_.size() > 1) return std::nullopt;
  if (stages_.empty()) return Affine{1, 0};
  return stages_[0].mean.empty() ? stages_[0].conversion.affine : std::nullopt;
}

void ValueChain::Run(const uint8_t* in, uint8_t* out, size_t count) {
  if (count == 0) return;
  const size_t in_width = InfoOf(from_).width;
  const size_t out_width = InfoOf(to()).width;
  if (stages_.empty()) {
    std::memcpy(out, in, count * in_width);
    return;
  }
  const size_t piece = stages_.size() == 1 && stages_[0].mean.empty() ? count : piece_;
  for (size_t at = 0; at < count; at += piece) {
    RunPiece(in + at * in_width, out + at * out_width, std::min(piece, count - at));
  }
}

void ValueChain::RunPiece(const uint8_t* in, uint8_t* out, size_t count) {
  for (size_t at = 0; at < stages_.size(); ++at) {
    const Stage& stage = stages_[at];
    uint8_t* target = at + 1 == stages_.size() ? out : scratch_[at % 2].data();
    const auto& [from, to, affine] = stage.conversion;
    if (const auto normalize = stage.mean.empty() || affine ? nullptr : NormalizerFor(from, to)) {
      normalize(in, stage.mean.data(), stage.deviation.data(), target, count);
    } else {
      Convert(stage.conversion, in, target, count);
      if (!stage.mean.empty()) NormalizerFor(to, to)(target, stage.mean.data(), stage.deviation.data(), target, count);
    }
    in = target;
  }
}

}  // namespace tensorfeed
