#include "element/hash.h"

#include <xxhash.h>
#if defined(__x86_64__) && __has_include(<xxh_x86dispatch.h>)
#include <xxh_x86dispatch.h>  // Chooses vector instructions at run time.
#endif

#include <new>

#include "element/header.h"

namespace tensorfeed {

Hasher::Hasher() : state_(XXH3_createState(), [](XXH3_state_t* state) { XXH3_freeState(state); }) {
  if (!state_) throw std::bad_alloc();
  Reset();
}

// XXH3's 64-bit and 128-bit variants share their state and its updates; only the digests differ.
void Hasher::Reset() { XXH3_64bits_reset(state_.get()); }

void Hasher::Update(Span bytes) { XXH3_64bits_update(state_.get(), bytes.data, bytes.size); }

uint64_t Hasher::Digest() const { return XXH3_64bits_digest(state_.get()); }

std::string Hasher::WideHexDigest() const {
  XXH128_canonical_t canonical;
  XXH128_canonicalFromHash(&canonical, XXH3_128bits_digest(state_.get()));
  constexpr std::string_view kDigits = "0123456789abcdef";
  std::string hex;
  for (const unsigned char byte : canonical.digest) hex.append({kDigits[byte / 16], kDigits[byte % 16]});
  return hex;
}

std::string Fingerprint(const Value& value) {
  const FlatValue flat = Flatten(value);
  Hasher hasher;
  hasher.Update({reinterpret_cast<const uint8_t*>(flat.head.data()), flat.head.size()});
  for (const Buffer& buffer : flat.body) hasher.Update(buffer.span());
  return hasher.WideHexDigest();
}

}  // namespace tensorfeed
