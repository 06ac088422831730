// The unordered set estimator (Kool, van Hoof and Welling 2020, arXiv 2002.06043).
#pragma once

#include <span>
#include <vector>

namespace decodelab {

// p(s) I(S without s) / I(S) for each s in a sample S without replacement. They sum to 1.
// `rest` is the probability outside S, and is positive.
std::vector<double> UnorderedSetWeights(std::span<const double> logprobs, double rest);

// log(1 - exp(-exp(x))): the log-probability that a Gumbel with location x is above 0.
double LogGumbelSurvival(double x);

}  // namespace decodelab
