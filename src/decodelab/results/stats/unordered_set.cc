// The unordered set estimator (Kool, van Hoof and Welling 2020, arXiv 2002.06043).
#include <algorithm>
#include <cmath>

#include "decodelab/results/stats/weighted_set.h"

namespace decodelab {
namespace {

// Below this, exp(x) is lost in rounding, so LogGumbelSurvival(x) is x.
constexpr double kFarLeft = -37;
// A point this far below the peak, in logarithms, adds nothing to a sum of doubles.
constexpr double kNegligibleHeight = -38;

}  // namespace

double LogGumbelSurvival(double x) {
  if (x < kFarLeft) return x;
  if (x > 4) return 0;
  const double y = std::exp(x);
  if (y < 1e-4) return x - y / 2 + y * y / 24;  // The start of its series in y.
  return std::log(-std::expm1(-y));
}

// With x = log(r t), the integrand of I(S) is exp(h(x)), where
//   h(x) = x - e^x + sum of LogGumbelSurvival(x + log(p_i / r)),
// and a weight is the mean of p_s / exp(LogGumbelSurvival(x + log(p_s / r))) under it. h is concave
// and smooth, so the trapezoid rule, walking out from the peak, converges geometrically.
std::vector<double> UnorderedSetWeights(std::span<const double> logprobs, double rest) {
  const size_t k = logprobs.size();
  const double log_rest = std::log(rest);
  // This is h(x) plus a constant. It leaves each sequence's term, less log p_i, in `terms`.
  // Where p_i is tiny the term is huge and close to log p_i, so subtracting that keeps its digits.
  std::vector<double> terms(k);
  const auto h = [&](double x) {
    double sum = x - std::exp(x);
    for (size_t i = 0; i < k; ++i) {
      const double location = logprobs[i] - log_rest;
      if (x + location < kFarLeft) {
        terms[i] = x - log_rest;
      } else {
        terms[i] = LogGumbelSurvival(x + location) - logprobs[i];
      }
      sum += terms[i];
    }
    return sum;
  };

  const double size = static_cast<double>(k) + 1;
  const double step = std::min(0.5 / std::sqrt(size), 0.25) / std::sqrt(1 + std::log(size));

  // Find the peak by bisection. There, e^x is between 1 and k + 1.
  double low = 0;
  double high = std::log(size);
  while (high - low > step) {
    const double middle = (low + high) / 2;
    const bool rising = h(middle + step / 8) > h(middle - step / 8);
    if (rising) {
      low = middle;
    } else {
      high = middle;
    }
  }

  const double peak = h(low);
  std::vector<double> weights(k);
  double total = 0;
  for (const int direction : {1, -1}) {
    const int first = direction > 0 ? 0 : -1;
    for (int i = first;; i += direction) {
      const double height = h(low + i * step) - peak;
      // A weight's integrand lacks one factor, which can raise its left tail by up to e^-x
      // relative to the peak. So the walk to the left must go further.
      const double highest = height - std::min(0.0, i * step);
      if (std::isnan(highest) || highest <= kNegligibleHeight) break;
      total += std::exp(height);
      for (size_t s = 0; s < k; ++s) weights[s] += std::exp(height - terms[s]);
    }
  }
  for (double& weight : weights) weight /= total;
  return weights;
}

}  // namespace decodelab
