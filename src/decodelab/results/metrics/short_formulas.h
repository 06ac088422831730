// The short formulas of the metrics that metrics.cc declares. formulas.h has the long ones.
#pragma once

#include <functional>
#include <optional>

#include "decodelab/results/metrics/formulas.h"

namespace decodelab::formula {

using Result = std::optional<double>;

// Undefined if `bottom` is 0.
template <class A, class B>
Result Ratio(A top, B bottom) {
  if (bottom == 0) return std::nullopt;
  return static_cast<double>(top) / static_cast<double>(bottom);
}

// How much a sample counts in a mean. Only particles are weighted here. For any other set these
// means describe the sequences as they are, and estimates.csv has the unbiased ones.
inline double WeightOf(const SampleSet& set, size_t sample) {
  return set.is_weighted ? set.weights[sample] : 1;
}

template <class F>
double Sum(const SampleSet& set, F f) {
  double sum = 0;
  for (size_t i = 0; i < set.samples.size(); ++i) {
    sum += WeightOf(set, i) * static_cast<double>(std::invoke(f, set.samples[i]));
  }
  return sum;
}

inline double TotalWeight(const SampleSet& set) {
  return Sum(set, [](const Sample& /*sample*/) { return 1; });
}

// The metric that is the mean of `f` over the samples.
template <class F>
auto MeanOf(F f) {
  return [f](const SampleSet& set) { return Ratio(Sum(set, f), TotalWeight(set)); };
}

// The metric that is `reduce` of the samples' BLEU against the references.
template <class F>
auto OverBleu(F reduce) {
  return [reduce](const SampleSet& set) -> Result {
    if (!HasReferences(set.references)) return std::nullopt;
    return reduce(ReferenceBleu(set));
  };
}

size_t Length(const Sample& sample);
Result UniqueSequences(const SampleSet& set);
Result UniqueTexts(const SampleSet& set);
Result DuplicateRate(const SampleSet& set);
Result MassCovered(const SampleSet& set);
Result BestLogprob(const SampleSet& set);
Result LogprobPerToken(const SampleSet& set);
Result LogPerplexity(const SampleSet& set);
Result NgramDiversity(const SampleSet& set);
Result ExpectationAdjustedDistinct(const SampleSet& set);
Result Repetition(const SampleSet& set, const Ngrams& order);
bool EndsInLoop(const Sample& sample);
bool EndsAtEos(const Sample& sample);
Result ModelRows(const SampleSet& set);
Result MeanBleu(const SampleSet& set);
Result CutRate(const SampleSet& set);

}  // namespace decodelab::formula
