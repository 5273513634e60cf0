#pragma once

#include "kernels/pixels.h"
#include "kernels/sampling.h"
#include "kernels/value_chain.h"

namespace tensorfeed {

// Makes one output row at a time, and hands it through `chain` into `out` while it is in the cache. The source is the
// range of the two samplings. The chain takes the source's dtype for kNearest and kAntialiasBytes, and otherwise
// float32.
void Resample(const Pixels& source, const Sampling& rows, const Sampling& columns, Filter filter, ValueChain& chain,
              uint8_t* out);

}  // namespace tensorfeed
