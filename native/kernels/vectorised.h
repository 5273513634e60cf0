#pragma once

#include "kernels/convert.h"

namespace tensorfeed {

#ifdef __x86_64__
template <typename Loop>
[[gnu::target("avx2"), gnu::flatten]] void RunAvx2(const Loop& loop) {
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

}  // namespace tensorfeed
