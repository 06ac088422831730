#include "decodelab/results/stats/answer_distribution.h"

#include <algorithm>
#include <map>

#include "decodelab/decoding/answers/answer_tally.h"

namespace decodelab {

AnswerDistribution DistributionOfAnswers(const WeightedSet& set,
                                         std::span<const std::optional<std::string>> answers,
                                         bool has_probabilities) {
  AnswerDistribution distribution;
  std::map<std::string_view, size_t> rows;
  AnswerTally tally;
  for (size_t i = 0; i < answers.size(); ++i) {
    tally.Add(answers[i], set.probabilities[i]);
    if (!answers[i]) continue;
    const auto [row, is_new] = rows.try_emplace(*answers[i], rows.size());
    if (is_new) distribution.answers.push_back({*answers[i], i, 0});
    distribution.answers[row->second].estimate += set.weights[i];
  }
  std::ranges::stable_sort(distribution.answers, std::greater(), &AnswerProbability::estimate);

  for (AnswerProbability& row : distribution.answers) {
    row.estimate = set.has_estimates() ? std::min(1.0, row.estimate) : NAN;
    if (!has_probabilities) continue;
    row.lower_bound = std::min(1.0, tally.masses().at(row.answer));
    row.upper_bound = std::min(1.0, row.lower_bound + set.rest);
  }
  if (has_probabilities) distribution.certified = tally.certified();
  return distribution;
}

}  // namespace decodelab
