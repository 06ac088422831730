// A stream of random numbers for resampling. The standard library's distributions differ between
// implementations, so none is used.
#pragma once

#include <cstddef>
#include <cstdint>

#include "decodelab/base/hash.h"

namespace decodelab {

class SplitMix64 {
 public:
  explicit SplitMix64(uint64_t seed) : state_(Mix(seed)) {}
  uint64_t Next() {
    state_ += 0x9E3779B97F4A7C15;
    return Mix(state_);
  }
  // From 0, and below 1.
  double Uniform() { return static_cast<double>(Next() >> 11) * 0x1p-53; }

 private:
  uint64_t state_;
};

// Scales 32 random bits to an index below n.
inline size_t IndexBelow(size_t n, uint64_t bits) { return (bits * n) >> 32; }

}  // namespace decodelab
