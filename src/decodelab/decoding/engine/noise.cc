// Keyed noise, from Philox4x32-10 (Salmon et al. 2011). Changing anything here changes every
// sample.
#include <algorithm>
#include <cmath>

#include "decodelab/api/distribution.h"
#include "decodelab/decoding/engine/gumbel.h"

namespace decodelab {

std::array<uint64_t, 2> Noise::Bits(uint64_t index) const {
  const auto low = [](uint64_t x) { return static_cast<uint32_t>(x); };
  const auto high = [](uint64_t x) { return static_cast<uint32_t>(x >> 32); };
  std::array<uint32_t, 4> c{low(index), high(index), low(stream_), high(stream_)};
  uint32_t k0 = low(key_);
  uint32_t k1 = high(key_);
  for (int round = 0; round < 10; ++round) {
    const uint64_t a = uint64_t{0xD2511F53} * c[0];
    const uint64_t b = uint64_t{0xCD9E8D57} * c[2];
    c = {high(b) ^ c[1] ^ k0, low(b), high(a) ^ c[3] ^ k1, low(a)};
    k0 += 0x9E3779B9;
    k1 += 0xBB67AE85;
  }
  return {c[0] | uint64_t{c[1]} << 32, c[2] | uint64_t{c[3]} << 32};
}

Noise Noise::Fork(uint64_t label) const {
  // The key is inverted, so that a fork shares nothing with the numbers that this noise gives.
  const auto [key, stream] = Noise(~key_, stream_).Bits(label);
  return {key, stream};
}

double OpenUniform(uint64_t bits) {
  return static_cast<double>(std::max<uint64_t>(bits >> 11, 1)) * 0x1p-53;
}

double Noise::Uniform(uint64_t index) const { return OpenUniform(Bits(index)[0]); }

double Noise::Gumbel(uint64_t index) const { return -std::log(-std::log(Uniform(index))); }

}  // namespace decodelab
