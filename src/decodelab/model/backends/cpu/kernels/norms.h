// Layer norms and RMS norms of one vector. Their sums have the same order on every processor.
#pragma once

#include <span>

namespace decodelab {

// In both, x, out and any bias are as long as the gain, and `out` may be `x`.
// out = x / sqrt(mean of x^2 + epsilon) * gain
void RmsNorm(const float* x, std::span<const float> gain, double epsilon, float* out);
// out = (x - mean) / sqrt(variance + epsilon) * gain + bias
void LayerNorm(const float* x, std::span<const float> gain, const float* bias, double epsilon,
               float* out);

}  // namespace decodelab
