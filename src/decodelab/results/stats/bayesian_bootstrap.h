// Rubin's Bayesian bootstrap, with one made-up value that stands for what the sample may have
// missed. It gives the values random weights, uniform among those that sum to 1, and asks where
// their weighted mean falls. Nothing is drawn: a saddlepoint approximation gives the chances.
#pragma once

#include <span>

namespace decodelab {

// The chance that the weighted mean of `values` and `made_up` is above `level`.
double ChanceOfMeanAbove(std::span<const double> values, double made_up, double level);

// The number that the weighted mean of `values` and `made_up` is above with this `chance`.
double LevelWithChanceAbove(std::span<const double> values, double made_up, double chance);

}  // namespace decodelab
