#pragma once

#include <mutex>
#include <optional>
#include <vector>

#include "codec/codec.h"

namespace tensorfeed {

// What a codec did to a sample of the data.
struct Trial {
  Codec codec = Codec::kNone;
  double stored_share = 1;      // Stored bytes for each raw byte.
  double seconds_per_byte = 0;  // To compress and decompress.
};

// The codec that gets a raw byte across soonest, or none unless one is clearly ahead.
Codec FastestCodec(const std::vector<Trial>& trials, double link_bytes_per_second);

// Chooses a codec for each chunk on one connection, trying the codecs on the data now and then.
class AutoCodec {
 public:
  Codec Choose(Span data, std::optional<double> link_bytes_per_second);

 private:
  std::mutex mutex_;
  std::vector<Trial> trials_;
  size_t bytes_since_trials_ = 0;
};

}  // namespace tensorfeed
