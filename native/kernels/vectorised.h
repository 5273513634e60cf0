#pragma once

#include "kernels/convert.h"

namespace tensorfeed {

#ifdef __x86_64__
template <typename Loop>
[[gnu::target("avx2"), gnu::flatten]] void RunAvx2(const Loop& loop) {
  loop();
}

template <typename Loop>
[[gnu::target("avx512f,avx512bw,avx512dq,avx512vl"), gnu::flatten]] void RunAvx512(const Loop& loop) {
  loop();
}
#endif

// Runs a loop over independent values, which gives the same bits with any width of instructions.
template <typename Loop>
void RunVectorised(const Loop& loop, [[maybe_unused]] VectorLevel level = BestVectorLevel()) {
#ifdef __x86_64__
  if (level != VectorLevel::kBaseline) return RunAvx2(loop);
#endif
  loop();
}

// The same for a long and plain loop, which also gains from AVX-512.
template <typename Loop>
void RunWidest(const Loop& loop, VectorLevel level = BestVectorLevel()) {
#ifdef __x86_64__
  if (level == VectorLevel::kAvx512) return RunAvx512(loop);
#endif
  RunVectorised(loop, level);
}

}  // namespace tensorfeed
