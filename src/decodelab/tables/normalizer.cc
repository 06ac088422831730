#include "decodelab/tables/normalizer.h"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <numbers>

#include "decodelab/base/strings.h"
#include "decodelab/metrics/ngrams.h"
#include "decodelab/stats/arrivals.h"

namespace decodelab {
namespace {

double MeanWeight(std::span<const Sample> samples) {
  double sum = 0;
  for (const Sample& sample : samples) sum += std::exp(sample.log_weight.value_or(NAN));
  return sum / static_cast<double>(samples.size());
}

double MassFound(const SetResult& set) {
  if (set.outcome.log_lower_bound) return std::min(1.0, std::exp(*set.outcome.log_lower_bound));
  double mass = 0;
  for (const size_t i : DistinctSequences(set.samples)) {
    mass += std::exp(set.samples[i].log_target.value_or(-INFINITY));
  }
  return std::min(1.0, mass);
}

// No sequence has more mass in the target than it has probability step by step.
double MostMass(const SetResult& set, const WeightedSet& weighted, const CellTarget& target) {
  if (set.outcome.log_upper_bound) return std::min(1.0, std::exp(*set.outcome.log_upper_bound));
  if (target.aim != Aim::kStepByStep || target.own_distribution) return 1;
  return std::min(1.0, MassFound(set) + weighted.rest);
}

double FromArrivals(const SetResult& set, const WeightedSet& weighted) {
  if (set.outcome.out_of_rows) return NAN;
  if (weighted.sampling == Sampling::kIndependent && !set.samples.empty()) {
    return NormalizerFromArrivals(set.samples);
  }
  return weighted.exhaustive ? MassFound(set) : NormalizerFromFirstArrivals(set.samples);
}

// It works from the logarithm, which may be of a number that no double holds.
std::string ShowMass(double log_mass) {
  constexpr double kSmallestLog = -700;
  if (log_mass > kSmallestLog || std::isinf(log_mass)) {
    return fmt::format("{:.4g}", std::min(1.0, std::exp(log_mass)));
  }
  const double digits = log_mass / std::numbers::ln10;
  return fmt::format("{:.4g}e{:.0f}", std::pow(10, digits - std::floor(digits)),
                     std::floor(digits));
}

}  // namespace

std::vector<Estimate> EstimateNormalizer(const SetResult& set, const WeightedSet& weighted,
                                         const Cell& cell, std::span<const Estimator> estimators) {
  std::vector<Estimate> estimates;
  if (!cell.target) return estimates;
  for (const Estimator estimator : estimators) {
    const auto add = [&](double value) { estimates.push_back({kNormalizer, estimator, value}); };
    if (estimator == Estimator::kImportance) add(MeanWeight(set.samples));
    if (estimator == Estimator::kSmc) add(MeanWeight(set.samples));
    if (estimator == Estimator::kArrival) add(FromArrivals(set, weighted));
    if (estimator == Estimator::kLowerBound) add(MassFound(set));
    if (estimator == Estimator::kUpperBound) add(MostMass(set, weighted, *cell.target));
  }
  return estimates;
}

double UnbiasedNormalizer(std::span<const Estimate> estimates) {
  const auto found = std::ranges::find_if_not(estimates, IsBound, &Estimate::estimator);
  return found != estimates.end() ? found->value : NAN;
}

std::string DescribeBounds(const SearchOutcome& outcome) {
  if (!outcome.log_lower_bound || !outcome.log_upper_bound) return "";
  return fmt::format("between {} and {}", ShowMass(*outcome.log_lower_bound),
                     ShowMass(*outcome.log_upper_bound));
}

std::string AdviceOnRows(const SearchOutcome& outcome) {
  const std::string bounds = DescribeBounds(outcome);
  return fmt::format(
      "{}Raise max_rows, lower max_new_tokens, narrow the constraint, or use strategy: smc, which "
      "approximates any target",
      bounds.empty() ? "" : fmt::format("Its normalizer is {}. ", bounds));
}

std::string DescribeSetOutOfRows(const SetResult& set) {
  return fmt::format(
      "the search ran out of rows at max_rows ({}) with {}, so the set is cut short. {}",
      set.model_rows, Count(set.samples.size(), "sequence"), AdviceOnRows(set.outcome));
}

}  // namespace decodelab
