// What a set says about the distribution that it was drawn from. The strategy's guarantee gives
// each sample a weight, and means, votes and the distribution of answers all follow from those.
#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <vector>

#include "decodelab/api/strategy.h"

namespace decodelab {

// docs/answers.md has the table of what is valid for each.
enum class Sampling : uint8_t {
  kIndependent,
  kWithoutReplacement,
  kDependent,  // Random, but with no promise about two samples together.
  kRanked,     // A deterministic search, with its best sequence first.
  kStopped,    // It ended by a rule that looked at what had been drawn, which biases any mean.
  kArrivals,   // Without replacement from a target, with the time of each arrival.
  kWeighted,   // Each sample has its log_weight.
  kOpenings,   // Only the openings are drawn without replacement, and the weights are theirs.
};

Sampling SamplingOf(Guarantee guarantee, bool stops_early);

// Whether such a set tells what independent draws would give, and so has pass@k and votes.
inline bool StandsForIndependentDraws(Sampling sampling) {
  return sampling == Sampling::kIndependent || sampling == Sampling::kWithoutReplacement ||
         sampling == Sampling::kArrivals;
}

struct WeightedSet {
  // `requested` is the cell's `samples`. A set that ran out of rows is short although more exists.
  // `guarantee` is read only for a set that was stopped, whose `sampling` does not tell it.
  WeightedSet(std::span<const Sample> samples, Sampling sampling, size_t requested,
              bool out_of_rows = false, Guarantee guarantee = Guarantee::kWithoutReplacement);
  // Stands for `count` independent draws, about which nothing else is known.
  explicit WeightedSet(size_t count);

  // Whether the weights estimate the distribution that the strategy draws from.
  [[nodiscard]] bool has_estimates() const {
    return sampling != Sampling::kRanked && sampling != Sampling::kStopped;
  }
  [[nodiscard]] bool stands_for_independent_draws() const {
    return StandsForIndependentDraws(sampling);
  }
  // The expectation of `values` in one draw, where a search draws its first sequence. A value that
  // is NaN is left out. The result is NaN if no value is left, or if the set was stopped.
  [[nodiscard]] double Mean(std::span<const double> values) const;

  // Arrivals that hold every allowed sequence count as drawn without replacement, since their
  // probabilities are then known.
  Sampling sampling;
  // [sample]. They sum to 1, or all are 0 if all weighted samples failed. They are equal in a
  // search, and in a stopped set without replacement they are in proportion to the probabilities.
  std::vector<double> weights;

  std::vector<double> probabilities;  // [sample]; 0 for one that repeats an earlier one.
  double rest = 0;                    // The probability outside the set.
  // Whether it holds every sequence that there is. Read this only for kWithoutReplacement and
  // kArrivals, since it is also true for other short sets, such as one that was stopped.
  bool exhaustive = false;
  // How many draws it stands for: more than its size if it holds every sequence that there is.
  size_t draws = 0;
  // For arrivals: lists of samples, each of which stands for independent draws.
  std::vector<std::vector<size_t>> replays;
};

// The weights of a sample S without replacement: p(s) I(S without s) / I(S) for each s, which sum
// to 1. `rest` is the probability outside S, and is positive.
std::vector<double> UnorderedSetWeights(std::span<const double> logprobs, double rest);
// log(1 - exp(-exp(x))): the log-probability that a Gumbel with location x is above 0.
double LogGumbelSurvival(double x);

// Lets each of the distinct samples of A* sampling arrive again at its rate, and gives the indices
// of as many arrivals as there are samples. Those are independent draws from the target. There are
// several such replays, since their mean varies less.
std::vector<std::vector<size_t>> ReplayArrivals(std::span<const Sample> samples);
// The logarithms of two unbiased estimates of the normalizer, or NaN for fewer than two samples.
// The first is for all arrivals, and the second for the first arrival of each sequence.
double LogNormalizerFromArrivals(std::span<const Sample> samples);
double LogNormalizerFromFirstArrivals(std::span<const Sample> samples);

}  // namespace decodelab
