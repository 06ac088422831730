#include "decodelab/stats/unordered_set.h"

#include <algorithm>
#include <cmath>

namespace decodelab {

double LogGumbelSurvival(double x) {
  if (x < -37) return x;
  if (x > 4) return 0;
  const double y = std::exp(x);
  return y < 1e-4 ? x - y / 2 + y * y / 24 : std::log(-std::expm1(-y));
}

// With x = log(r t), the integrand of I(S) is exp(h(x)), where
//   h(x) = x - e^x + sum of LogGumbelSurvival(x + log(p_i / r)),
// and a weight is the mean of p_s / exp(LogGumbelSurvival(x + log(p_s / r))) under it. h is concave
// and smooth, so the trapezoid rule, walking out from the peak, converges geometrically.
std::vector<double> UnorderedSetWeights(std::span<const double> logprobs, double rest) {
  const size_t k = logprobs.size();
  const double log_rest = std::log(rest);
  // Where p_i is tiny its term is huge, and nearly cancels log p_i; so that is taken out first.
  std::vector<double> terms(k);
  const auto h = [&](double x) {
    double sum = x - std::exp(x);
    for (size_t i = 0; i < k; ++i) {
      const double location = logprobs[i] - log_rest;
      terms[i] = x + location < -37 ? x - log_rest : LogGumbelSurvival(x + location) - logprobs[i];
      sum += terms[i];
    }
    return sum;
  };

  const double size = static_cast<double>(k) + 1;
  const double step = std::min(0.5 / std::sqrt(size), 0.25) / std::sqrt(1 + std::log(size));
  double low = 0;  // The peak has e^x between 1 and k + 1.
  double high = std::log(size);
  while (high - low > step) {
    const double middle = (low + high) / 2;
    (h(middle + step / 8) > h(middle - step / 8) ? low : high) = middle;
  }

  const double peak = h(low);
  std::vector<double> weights(k);
  double total = 0;
  for (const int direction : {1, -1}) {
    for (int i = direction > 0 ? 0 : -1;; i += direction) {
      const double height = h(low + i * step) - peak;
      // Leaving out one factor can raise the left tail by e^-x, relative to the peak.
      if (!(height - std::min(0.0, i * step) > -38)) break;
      total += std::exp(height);
      for (size_t s = 0; s < k; ++s) weights[s] += std::exp(height - terms[s]);
    }
  }
  for (double& weight : weights) weight /= total;
  return weights;
}

}  // namespace decodelab
