// Estimates, from one set, of expectations under the distribution that it stands for.
#pragma once

#include <span>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "decodelab/api/metric.h"
#include "decodelab/api/pattern.h"
#include "decodelab/api/strategy.h"
#include "decodelab/results/stats/weighted_set.h"

namespace decodelab {

// docs/estimators.md defines each.
enum class Estimator : uint8_t {
  kMean,
  kUnorderedSet,
  kThreshold,
  kThresholdNormalized,
  kLowerBound,
  kUpperBound,
  kImportance,
  kArrival,
  kSmc,
  kInOrder,  // Of pass@k, from a sample without replacement in the order drawn.
};

inline bool IsBound(Estimator estimator) {
  return estimator == Estimator::kLowerBound || estimator == Estimator::kUpperBound;
}

// As tables and results folders spell it.
std::string_view EstimatorName(Estimator estimator);
// Refuses a name that no estimator has.
std::vector<Estimator> ParseEstimators(const Strings& names);
// The names of the estimators that are valid for a cell.
Strings EstimatorsFor(const Strategy& strategy, const Settings& settings, bool has_target = false);

using Events = std::vector<std::pair<std::string, Pattern>>;

// The name of an event in estimates.csv.
inline std::string QuantityOfEvent(const std::string& event) { return "event:" + event; }

inline bool HasEvent(const Sample& sample, const Pattern& event) {
  return sample.finish != Finish::kFailed && event.FoundIn(sample.text);
}

struct Estimate {
  std::string quantity;
  Estimator estimator;
  double value;
  bool exact = false;  // Whether it is the true value, since the set holds every sequence.
};

// An estimate for every pair of a quantity and an estimator that applies to it. The pairs and their
// order do not depend on the samples. An empty set gives its bounds, and NaN for the others. The
// entropy and the bounds need the samples' probabilities, which the samplers of a target lack.
std::vector<Estimate> EstimateAll(const SampleSet& set, const WeightedSet& weighted,
                                  std::span<const Estimator> estimators, const Events& events,
                                  bool has_probabilities = true);

}  // namespace decodelab
