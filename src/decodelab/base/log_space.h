// Arithmetic on logarithms, for masses far too small for a double.
#pragma once

#include <algorithm>
#include <cmath>
#include <limits>
#include <numbers>

namespace decodelab {

constexpr double kLogZero = -std::numeric_limits<double>::infinity();

// log(exp(a) + exp(b)).
inline double LogAdd(double a, double b) {
  const double larger = std::max(a, b);
  if (std::isinf(larger)) return larger;
  return larger + std::log1p(std::exp(std::min(a, b) - larger));
}

// log(1 - exp(x)), for x of at most 0.
inline double Log1MinusExp(double x) {
  return x > -std::numbers::ln2 ? std::log(-std::expm1(x)) : std::log1p(-std::exp(x));
}

}  // namespace decodelab
