// pass@k: the chance that k independent draws hold a right answer.
#include <algorithm>
#include <cmath>
#include <vector>

#include "decodelab/results/stats/at_k.h"

namespace decodelab {
namespace {

// For each draw, a number from 0 to 1 whose expectation, given the draws before it, is the chance
// of a right answer. Without replacement it is Des Raj's: the right mass that was seen before, and
// all the unseen mass if this draw is right.
std::vector<double> AccuracyEstimates(const WeightedSet& set, std::span<const double> correct) {
  if (set.sampling == Sampling::kIndependent) return {correct.begin(), correct.end()};
  std::vector<double> estimates;
  double right_mass = 0;
  double unseen = 1;
  for (size_t j = 0; j < correct.size(); ++j) {
    estimates.push_back(std::min(1.0, right_mass + std::max(0.0, unseen) * correct[j]));
    right_mass += set.probabilities[j] * correct[j];
    unseen -= set.probabilities[j];
  }
  return estimates;
}

// 1 - the mean over all k-subsets of the product of (1 - t).
//
// Walks along t while choosing a random subset. missed[i] is the chance of having chosen i so far,
// times their product of (1 - t). Only a band of i has any weight, about the square root of k wide,
// so the rest is skipped. What leaves `missed` is added up as well, which keeps a small result's
// digits.
double AnyHitInSubsets(const std::vector<double>& t, size_t k) {
  constexpr double kNegligibleChance = 1e-30;
  std::vector<double> missed(k + 1);
  missed[0] = 1;
  double hit = 0;
  size_t low = 0;  // The band, with both ends.
  size_t high = 0;
  for (size_t j = 0; j < t.size(); ++j) {
    const auto left = static_cast<double>(t.size() - j);
    high = std::min(high + 1, k);
    for (size_t i = high; i > low; --i) {
      const double chosen = missed[i - 1] * (static_cast<double>(k - i + 1) / left);
      missed[i - 1] -= chosen;
      missed[i] += chosen * (1 - t[j]);
      hit += chosen * t[j];
    }
    while (low < high && missed[low] < kNegligibleChance) ++low;
    while (low < high && missed[high] < kNegligibleChance) --high;
    if (missed[high] < kNegligibleChance) return 1;
  }
  return hit < missed[k] ? hit : 1 - missed[k];
}

}  // namespace

double PassAtK(const WeightedSet& set, std::span<const double> correct, size_t k) {
  if (set.sampling == Sampling::kWithoutReplacement && set.exhaustive) {
    const double accuracy = set.Mean(correct);  // It is known exactly.
    return -std::expm1(static_cast<double>(k) * std::log1p(-accuracy));
  }
  return AnyHitInSubsets(AccuracyEstimates(set, correct), k);
}

}  // namespace decodelab
