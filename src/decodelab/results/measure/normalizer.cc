#include "decodelab/results/measure/normalizer.h"

#include <algorithm>
#include <cmath>

#include "decodelab/base/log_space.h"
#include "decodelab/results/metrics/ngrams.h"

namespace decodelab {
namespace {

bool IsOfNormalizer(Estimator estimator) {
  return estimator == Estimator::kImportance || estimator == Estimator::kSmc ||
         estimator == Estimator::kArrival;
}

double LogMeanWeight(std::span<const Sample> samples) {
  if (samples.empty()) return NAN;
  double log_sum = kLogZero;
  for (const Sample& sample : samples) {
    log_sum = LogAdd(log_sum, sample.log_weight.value_or(kLogZero));
  }
  return log_sum - std::log(samples.size());
}

double LogMassFound(const SetResult& set) {
  if (set.outcome.log_lower_bound) return *set.outcome.log_lower_bound;
  double log_mass = kLogZero;
  for (const size_t i : DistinctSequences(set.samples)) {
    log_mass = LogAdd(log_mass, set.samples[i].log_target.value_or(kLogZero));
  }
  return log_mass;
}

// An upper bound on the normalizer. A sequence's mass in the target is at most its probability
// under masking, so the unseen probability bounds the unseen mass.
double MostMass(const SetResult& set, const WeightedSet& weighted, const CellTarget& target) {
  if (set.outcome.log_upper_bound) return std::exp(*set.outcome.log_upper_bound);
  if (target.aim != Aim::kStepByStep || target.own_distribution) return 1;
  return std::exp(LogMassFound(set)) + weighted.rest;
}

}  // namespace

double LogNormalizer(const SetResult& set, const WeightedSet& weighted,
                     std::span<const Estimator> estimators) {
  const auto estimator = std::ranges::find_if(estimators, IsOfNormalizer);
  if (estimator == estimators.end() || set.outcome.out_of_rows) return NAN;
  if (*estimator != Estimator::kArrival) return LogMeanWeight(set.samples);
  if (weighted.sampling == Sampling::kIndependent && !set.samples.empty()) {
    return LogNormalizerFromArrivals(set.samples);
  }
  return weighted.exhaustive ? LogMassFound(set) : LogNormalizerFromFirstArrivals(set.samples);
}

std::vector<Estimate> EstimateNormalizer(const SetResult& set, const WeightedSet& weighted,
                                         const Cell& cell, std::span<const Estimator> estimators) {
  std::vector<Estimate> estimates;
  if (!cell.target) return estimates;
  for (const Estimator estimator : estimators) {
    const auto add = [&](double value) { estimates.push_back({kNormalizer, estimator, value}); };
    if (IsOfNormalizer(estimator)) add(std::exp(LogNormalizer(set, weighted, estimators)));
    if (estimator == Estimator::kLowerBound) add(std::min(1.0, std::exp(LogMassFound(set))));
    if (estimator == Estimator::kUpperBound) {
      add(std::min(1.0, MostMass(set, weighted, *cell.target)));
    }
  }
  return estimates;
}

}  // namespace decodelab
