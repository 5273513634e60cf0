#pragma once

#include <cstdint>
#include <memory>
#include <string>

#include "common/span.h"
#include "element/value.h"

struct XXH3_state_s;

namespace tensorfeed {

// XXH3, which finds damage and tells contents apart. It is no defence against a forger.
class Hasher {
 public:
  Hasher();
  void Reset();
  void Update(Span bytes);
  uint64_t Digest() const;
  std::string WideHexDigest() const;

 private:
  std::unique_ptr<XXH3_state_s, void (*)(XXH3_state_s*)> state_;
};

// 32 hex digits that follow from the value's contents alone.
std::string Fingerprint(const Value& value);

}  // namespace tensorfeed
