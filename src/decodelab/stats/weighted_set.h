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
  kStopped,    // What was drawn decided when to stop.
};

Sampling SamplingOf(Guarantee guarantee, bool stops_early);

struct WeightedSet {
  // `requested` is the cell's `samples`.
  WeightedSet(std::span<const Sample> samples, Sampling sampling, size_t requested);

  // Whether the weights estimate the distribution that the strategy draws from.
  [[nodiscard]] bool has_estimates() const {
    return sampling != Sampling::kRanked && sampling != Sampling::kStopped;
  }
  // Whether the set tells what independent draws would give, and so has pass@k and votes.
  [[nodiscard]] bool stands_for_independent_draws() const {
    return sampling == Sampling::kIndependent || sampling == Sampling::kWithoutReplacement;
  }
  // The expectation of `values` in one draw, where a search draws its first sequence. A value that
  // is NaN is left out. The result is NaN if no value is left, or if the set was stopped.
  [[nodiscard]] double Mean(std::span<const double> values) const;

  Sampling sampling;
  // [sample]. They sum to 1. They are equal in a search, and in a set that was stopped they are in
  // proportion to the probabilities.
  std::vector<double> weights;

  std::vector<double> probabilities;  // [sample]; 0 for one that repeats an earlier one.
  double rest = 0;                    // The probability outside the set.
  bool exhaustive = false;            // If it was drawn without replacement, nothing else exists.
  // How many draws it stands for: more than its size if it holds every sequence that there is.
  size_t draws = 0;
};

}  // namespace decodelab
