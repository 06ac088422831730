#include "decodelab/results/stats/estimators.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <numeric>

#include "decodelab/base/errors.h"
#include "decodelab/results/metrics/formulas.h"

namespace decodelab {
namespace {

// The names are in the order of the enum Estimator.
constexpr std::array<std::string_view, 10> kEstimatorNames{
    "mean",        "unordered_set", "threshold",  "threshold_normalized",
    "lower_bound", "upper_bound",   "importance", "arrival",
    "smc",         "in_order"};

// The probabilities of all sequences sum to 1 within this, despite rounding in the softmax.
constexpr double kMassRounding = 1e-6;

// A function of a sequence, whose expectation is wanted.
struct Quantity {
  std::string name;
  std::vector<double> values;  // [sample]
  bool non_negative = true;
  bool event = false;
};

std::vector<Quantity> Quantities(const SampleSet& set, const Events& events) {
  const auto each = [&](auto function) {
    std::vector<double> values;
    for (const Sample& sample : set.samples) {
      values.push_back(static_cast<double>(function(sample)));
    }
    return values;
  };
  std::vector<Quantity> quantities{
      {.name = "entropy", .values = each([](const Sample& s) { return 0 - s.sampler_logprob; })},
      {.name = "model_logprob",
       .values = each([](const Sample& s) { return s.model_logprob; }),
       .non_negative = false},
      {.name = "length", .values = each([](const Sample& s) { return s.tokens.size(); })}};
  for (const auto& event : events) {
    const auto found = [&](const Sample& s) { return HasEvent(s, event.second); };
    quantities.push_back(
        {.name = QuantityOfEvent(event.first), .values = each(found), .event = true});
  }
  if (HasReferences(set.references)) {
    std::vector<double> bleu = ReferenceBleu(set);
    for (size_t i = 0; i < bleu.size(); ++i) {
      if (set.samples[i].finish == Finish::kFailed) bleu[i] = 0;
    }
    quantities.push_back({.name = "bleu", .values = std::move(bleu)});
  }
  return quantities;
}

bool Applies(Estimator estimator, const Quantity& quantity, bool has_probabilities) {
  if (estimator == Estimator::kImportance) return false;  // It is for the normalizer alone.
  if (!has_probabilities && (IsBound(estimator) || quantity.name == "entropy")) return false;
  if (estimator == Estimator::kLowerBound) return quantity.non_negative;
  if (estimator == Estimator::kUpperBound) return quantity.event;
  return true;
}

// Priority sampling: the last sample's key is the threshold that the others passed, and each of
// those weighs its probability over its chance of passing.
std::vector<double> ThresholdWeights(std::span<const Sample> samples, bool normalize) {
  const std::optional<double> threshold = samples.back().gumbel;
  if (!threshold) Refuse("the threshold estimator needs each sample's `gumbel`");
  std::vector<double> weights(samples.size());
  for (size_t i = 0; i + 1 < samples.size(); ++i) {
    const double logprob = samples[i].sampler_logprob;
    weights[i] = std::exp(logprob - LogGumbelSurvival(logprob - *threshold));
  }
  if (normalize) {
    const double total = std::accumulate(weights.begin(), weights.end(), 0.0);
    for (double& weight : weights) weight /= total;
  }
  return weights;
}

// Each estimator is a weighted sum of a quantity's values, with the same weights for all.
std::vector<double> WeightsOf(Estimator estimator, std::span<const Sample> samples,
                              const WeightedSet& weighted) {
  if (estimator == Estimator::kMean) return std::vector<double>(samples.size(), 1);
  if (IsBound(estimator)) return weighted.probabilities;
  const bool normalize = estimator == Estimator::kThresholdNormalized;
  if (estimator != Estimator::kThreshold && !normalize) return weighted.weights;
  return weighted.exhaustive ? weighted.probabilities : ThresholdWeights(samples, normalize);
}

double ValueOf(Estimator estimator, const std::vector<double>& weights, const Quantity& quantity,
               double rest) {
  if (weights.empty() && !IsBound(estimator)) return NAN;
  if (estimator == Estimator::kSmc && std::ranges::max(weights) == 0) return NAN;
  const double sum =
      std::inner_product(weights.begin(), weights.end(), quantity.values.begin(), 0.0);
  if (estimator == Estimator::kMean) return sum / static_cast<double>(weights.size());
  if (estimator == Estimator::kUpperBound) return std::min(1.0, sum + rest);
  return sum;
}

}  // namespace

std::string_view EstimatorName(Estimator estimator) {
  return kEstimatorNames.at(static_cast<size_t>(estimator));
}

std::vector<Estimator> ParseEstimators(const Strings& names) {
  std::vector<Estimator> estimators;
  for (const std::string& name : names) {
    const size_t index = std::ranges::find(kEstimatorNames, name) - kEstimatorNames.begin();
    if (index == kEstimatorNames.size()) {
      Refuse(
          "the results name an unknown estimator '{}', so manifest.json or store/layouts is "
          "damaged; run the experiment again to restore it",
          name);
    }
    estimators.push_back(static_cast<Estimator>(index));
  }
  return estimators;
}

Strings EstimatorsFor(const Strategy& strategy, const Settings& settings, bool has_target) {
  const Guarantee kind = strategy.GuaranteeFor(settings);
  if (strategy.follows_text() || kind == Guarantee::kForks) return {};
  Strings names;
  const auto offer = [&](Estimator estimator) { names.emplace_back(EstimatorName(estimator)); };
  const bool stops_early = strategy.stops_early && strategy.stops_early(settings);
  if (!strategy.own_distribution && !stops_early) {
    const bool step_by_step = strategy.aim == Aim::kStepByStep;
    const bool each_is_a_draw = kind == Guarantee::kIndependent || kind == Guarantee::kMarginal;
    if (each_is_a_draw) offer(Estimator::kMean);
    if (each_is_a_draw && step_by_step && has_target) offer(Estimator::kImportance);
    const bool has_openings = kind == Guarantee::kDistinctOpenings;
    const bool is_distinct = kind == Guarantee::kWithoutReplacement || has_openings;
    if (is_distinct && step_by_step) offer(Estimator::kUnorderedSet);
    if (strategy.arrival_keys && strategy.aim == Aim::kExact) offer(Estimator::kArrival);
    if (kind == Guarantee::kWeighted) offer(Estimator::kSmc);
    const bool has_keys = strategy.threshold_keys && !has_openings;
    if (has_keys && step_by_step && settings.Get(option::kSamples) >= 2) {
      offer(Estimator::kThreshold);
      offer(Estimator::kThresholdNormalized);
    }
  }
  offer(Estimator::kLowerBound);
  offer(Estimator::kUpperBound);
  return names;
}

std::vector<Estimate> EstimateAll(const SampleSet& set, const WeightedSet& weighted,
                                  std::span<const Estimator> estimators, const Events& events,
                                  bool has_probabilities) {
  if (estimators.empty()) return {};
  std::vector<std::vector<double>> weights;  // [estimator][sample]
  for (const Estimator estimator : estimators) {
    weights.push_back(WeightsOf(estimator, set.samples, weighted));
  }

  std::vector<Estimate> estimates;
  for (const Quantity& quantity : Quantities(set, events)) {
    for (size_t e = 0; e < estimators.size(); ++e) {
      const Estimator estimator = estimators[e];
      if (!Applies(estimator, quantity, has_probabilities)) continue;
      // Arrivals with their repeats are independent draws, whose estimator is the mean.
      if (estimator == Estimator::kArrival && weighted.sampling == Sampling::kIndependent) continue;
      const double value = ValueOf(estimator, weights[e], quantity, weighted.rest);
      const bool exact = estimator == Estimator::kUnorderedSet && weighted.rest < kMassRounding;
      estimates.push_back({quantity.name, estimator, value, exact});
    }
  }
  return estimates;
}

}  // namespace decodelab
