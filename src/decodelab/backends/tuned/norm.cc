#include "decodelab/backends/tuned/norm.h"

#include <array>
#include <cmath>

namespace decodelab {
namespace {

// Eight running sums, which the compiler can keep in vectors.
template <class F>
double Mean(size_t count, F term) {
  std::array<double, 8> sums{};
  size_t i = 0;
  for (; i + 8 <= count; i += 8) {
    for (size_t j = 0; j < 8; ++j) sums[j] += term(i + j);
  }
  double total = 0;
  for (; i < count; ++i) total += term(i);
  for (const double sum : sums) total += sum;
  return total / static_cast<double>(count);
}

}  // namespace

Norm::Norm(const StoredNorm& stored, const Architecture& architecture)
    : kind_(architecture.norm),
      epsilon_(architecture.epsilon),
      gain_(stored.ReadGain()),
      bias_(stored.ReadBias()) {}

void Norm::Apply(const float* x, float* out) const {
  const size_t n = size();
  if (kind_ == NormKind::kRms) {
    const double mean_square = Mean(n, [&](size_t i) { return x[i] * x[i]; });
    const auto scale = static_cast<float>(1 / std::sqrt(mean_square + epsilon_));
    for (size_t i = 0; i < n; ++i) out[i] = x[i] * scale * gain_[i];
  } else {
    const auto mean = static_cast<float>(Mean(n, [&](size_t i) { return x[i]; }));
    const double variance = Mean(n, [&](size_t i) { return (x[i] - mean) * (x[i] - mean); });
    const auto scale = static_cast<float>(1 / std::sqrt(variance + epsilon_));
    for (size_t i = 0; i < n; ++i) out[i] = (x[i] - mean) * scale * gain_[i] + bias_[i];
  }
}

}  // namespace decodelab
