// What K samples give, and what they cost.
#pragma once

#include <cmath>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "decodelab/results/stats/weighted_set.h"

namespace decodelab {

// An unbiased estimate of the chance that k independent draws hold a right answer. For independent
// draws it is that of Chen et al. 2021, arXiv 2107.03374. `correct` is 1 or 0 for each sample. The
// set must stand for at least k independent draws.
double PassAtK(const WeightedSet& set, std::span<const double> correct, size_t k);

// For each of `ks`, an unbiased estimate of the chance that the commonest answer of k independent
// draws is right, with ties shared. `seed` must not depend on what was drawn. With `weights`, one
// for each sample, the answer with the most weight wins.
std::vector<double> VotesAtK(const WeightedSet& set,
                             std::span<const std::optional<std::string>> answers,
                             std::span<const double> correct, std::span<const size_t> ks,
                             uint64_t seed, std::span<const long double> weights = {});

// The expected outcome of a vote that stops early.
struct AdaptiveVote {
  double accuracy = NAN;
  double samples = NAN;
  double tokens = NAN;
  double gain = NAN;  // In accuracy, over the vote of the whole set.
};

// An unbiased estimate for independent draws, which go on until one answer has `lead` votes more
// than any other, or until there are as many as the set stands for. `tokens` is each sample's cost.
AdaptiveVote VoteUntilLead(const WeightedSet& set,
                           std::span<const std::optional<std::string>> answers,
                           std::span<const double> correct, std::span<const double> tokens,
                           size_t lead, uint64_t seed);

// The indices of the k samples that the strategy would have given alone, or of all `size` if there
// are no more. There is no choice of evenly spaced ones unless k divides the size.
std::optional<std::vector<size_t>> SubsetOfSize(size_t k, size_t size, Subsets subsets);

struct Cost {
  double rows = 0;    // Distinct prefixes that went through the model, the empty one included.
  double tokens = 0;  // What an engine that shares no prefix would pay.
};

// A failed sequence took one more step than it has tokens, in which it found that none was allowed.
inline size_t StepsOf(const Sample& sample) {
  return sample.tokens.size() + (sample.finish == Finish::kFailed ? 1 : 0);
}
// The cost of making just these samples, if no row is wasted.
Cost CostOfSubset(std::span<const Sample> samples, std::span<const size_t> subset);
// The cost of a whole set. Each row that led to no sample counts as one token too.
Cost CostOfSet(std::span<const Sample> samples, int64_t model_rows);

}  // namespace decodelab
