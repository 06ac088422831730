// The probability of each answer: an estimate, and bounds that are certain.
#pragma once

#include <cmath>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "decodelab/results/stats/weighted_set.h"

namespace decodelab {

// NaN stands for what the set cannot tell.
struct AnswerProbability {
  std::string answer;
  size_t first_sample = 0;
  double estimate = NAN;
  double lower_bound = NAN;
  double upper_bound = NAN;
};

struct AnswerDistribution {
  std::vector<AnswerProbability> answers;  // Those in the set, the heaviest first.
  std::optional<bool> certified;           // Whether the likeliest answer is known for certain.
};

// There are no bounds and no certificate unless the samples have probabilities.
AnswerDistribution DistributionOfAnswers(const WeightedSet& set,
                                         std::span<const std::optional<std::string>> answers,
                                         bool has_probabilities);

}  // namespace decodelab
