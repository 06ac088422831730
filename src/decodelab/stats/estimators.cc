#include "decodelab/stats/estimators.h"

#include <cmath>
#include <numeric>

#include "decodelab/base/errors.h"
#include "decodelab/metrics/bleu.h"
#include "decodelab/stats/unordered_set.h"

namespace decodelab {
namespace {

struct Quantity {
  std::string name;
  std::vector<double> values;  // For each sample.
  bool non_negative = true;
  bool event = false;
};

std::vector<Quantity> Quantities(const SampleSet& set, const Events& events) {
  const auto each = [&](auto f) {
    std::vector<double> values;
    for (const Sample& sample : set.samples) values.push_back(static_cast<double>(f(sample)));
    return values;
  };
  std::vector<Quantity> quantities{
      {"entropy", each([](const Sample& s) { return 0 - s.sampler_logprob; })},
      {"model_logprob", each([](const Sample& s) { return s.model_logprob; }), false},
      {"length", each([](const Sample& s) { return s.tokens.size(); })}};
  for (const auto& event : events) {
    const auto found = [&](const Sample& s) { return event.second.FoundIn(s.text); };
    quantities.push_back({"event:" + event.first, each(found), true, true});
  }
  if (!set.references.empty()) quantities.push_back({"bleu", ReferenceBleu(set)});
  return quantities;
}

// Priority sampling: the last key is the threshold that the others passed.
std::vector<double> ThresholdWeights(std::span<const Sample> samples, bool normalize) {
  const std::optional<double> threshold = samples.back().gumbel;
  if (!threshold) Refuse("the threshold estimator needs each sample's `gumbel`");
  std::vector<double> weights(samples.size());
  for (size_t i = 0; i + 1 < samples.size(); ++i) {
    const double logprob = samples[i].sampler_logprob;
    weights[i] = std::exp(logprob - LogGumbelSurvival(logprob - *threshold));
  }
  const double total = normalize ? std::accumulate(weights.begin(), weights.end(), 0.0) : 1;
  for (double& weight : weights) weight /= total;
  return weights;
}

}  // namespace

Strings EstimatorsFor(const Strategy& strategy, const Settings& settings) {
  if (strategy.needs_reference) return {};
  Strings names;
  if (!strategy.own_distribution && !(strategy.stops_early && strategy.stops_early(settings))) {
    const Guarantee kind = strategy.guarantee;
    if (kind == Guarantee::kIndependent || kind == Guarantee::kMarginal) names = {"mean"};
    if (kind == Guarantee::kWithoutReplacement) names = {"unordered_set"};
    if (strategy.threshold_keys && settings.Get(option::kSamples) >= 2) {
      names.insert(names.end(), {"threshold", "threshold_normalized"});
    }
  }
  names.insert(names.end(), {"lower_bound", "upper_bound"});
  return names;
}

std::vector<Estimate> EstimateAll(const SampleSet& set, size_t requested, const Strings& estimators,
                                  const Events& events) {
  if (estimators.empty()) return {};
  const size_t k = set.samples.size();
  std::vector<double> exact(k);  // p, once for each distinct sequence.
  long double outside = 1;
  for (const size_t i : DistinctSequences(set.samples)) {
    outside -= exact[i] = std::exp(set.samples[i].sampler_logprob);
  }
  const double rest = std::max(0.0, static_cast<double>(outside));
  const bool exhaustive = k < requested || rest < 1e-14;

  // Each estimator is a weighted sum of the quantity's values.
  const auto weigh = [&](const std::string& name) {
    if (name == "mean") return std::vector<double>(k, 1);
    if (exhaustive || name.ends_with("_bound")) return exact;
    if (name != "unordered_set") return ThresholdWeights(set.samples, name != "threshold");
    std::vector<double> logprobs;
    for (const Sample& sample : set.samples) logprobs.push_back(sample.sampler_logprob);
    return UnorderedSetWeights(logprobs, rest);
  };
  std::vector<std::vector<double>> weights;
  for (const std::string& name : estimators) weights.push_back(weigh(name));

  std::vector<Estimate> estimates;
  for (const Quantity& quantity : Quantities(set, events)) {
    for (size_t e = 0; e < estimators.size(); ++e) {
      const std::string& name = estimators[e];
      if (name == "lower_bound" && !quantity.non_negative) continue;
      if (name == "upper_bound" && !quantity.event) continue;
      double value =
          std::inner_product(weights[e].begin(), weights[e].end(), quantity.values.begin(), 0.0);
      if (name == "mean") value /= static_cast<double>(k);
      if (name == "upper_bound") value = std::min(1.0, value + rest);
      estimates.push_back({quantity.name, name, value});
    }
  }
  return estimates;
}

}  // namespace decodelab
