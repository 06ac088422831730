#include "decodelab/model/backends/cpu/rotation.h"

#include <cmath>

namespace decodelab {

void Rotation::Set(const Rotary& rotary, size_t position) {
  const size_t pairs = rotary.frequencies.size();
  cosines_.resize(pairs);
  sines_.resize(pairs);
  for (size_t i = 0; i < pairs; ++i) {
    const float angle = static_cast<float>(position) * rotary.frequencies[i];
    // In doubles, so that the last bit does not depend on the C library's version.
    cosines_[i] = static_cast<float>(std::cos(double{angle})) * rotary.amplitude;
    sines_[i] = static_cast<float>(std::sin(double{angle})) * rotary.amplitude;
  }
}

void Rotation::Apply(float* head) const {
  const size_t pairs = cosines_.size();
#pragma omp simd
  for (size_t i = 0; i < pairs; ++i) {
    const float first = head[i];
    const float second = head[i + pairs];
    head[i] = first * cosines_[i] - second * sines_[i];
    head[i + pairs] = second * cosines_[i] + first * sines_[i];
  }
}

}  // namespace decodelab
