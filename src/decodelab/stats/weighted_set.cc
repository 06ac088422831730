#include "decodelab/stats/weighted_set.h"

#include <algorithm>
#include <cmath>
#include <numeric>

#include "decodelab/metrics/ngrams.h"
#include "decodelab/stats/unordered_set.h"

namespace decodelab {
namespace {

// With less probability than this outside the set, the estimators give the plain sum over it.
constexpr double kNothingLeft = 1e-14;

// The probabilities of the distinct sequences, scaled to sum to 1 however small they are.
std::vector<double> ScaledProbabilities(std::span<const Sample> samples) {
  const double top = std::ranges::max(samples, {}, &Sample::sampler_logprob).sampler_logprob;
  std::vector<double> weights(samples.size());
  for (const size_t i : DistinctSequences(samples)) {
    weights[i] = std::exp(samples[i].sampler_logprob - top);
  }
  const double total = std::accumulate(weights.begin(), weights.end(), 0.0);
  for (double& weight : weights) weight /= total;
  return weights;
}

}  // namespace

Sampling SamplingOf(Guarantee guarantee, bool stops_early) {
  if (guarantee == Guarantee::kDeterministic) return Sampling::kRanked;
  if (stops_early) return Sampling::kStopped;
  if (guarantee == Guarantee::kIndependent) return Sampling::kIndependent;
  if (guarantee == Guarantee::kWithoutReplacement) return Sampling::kWithoutReplacement;
  return Sampling::kDependent;
}

WeightedSet::WeightedSet(std::span<const Sample> samples, Sampling sampling, size_t requested)
    : sampling(sampling), probabilities(samples.size()), draws(samples.size()) {
  long double outside = 1;
  for (const size_t i : DistinctSequences(samples)) {
    probabilities[i] = std::exp(samples[i].sampler_logprob);
    outside -= probabilities[i];
  }
  rest = std::max(0.0, static_cast<double>(outside));
  exhaustive = samples.size() < requested || rest < kNothingLeft;
  if (samples.empty()) return;

  if (sampling == Sampling::kStopped) {
    weights = ScaledProbabilities(samples);
  } else if (sampling != Sampling::kWithoutReplacement) {
    weights.assign(samples.size(), 1 / static_cast<double>(samples.size()));
  } else if (exhaustive) {
    weights = probabilities;
    draws = std::max(draws, requested);
  } else {
    std::vector<double> logprobs;
    for (const Sample& sample : samples) logprobs.push_back(sample.sampler_logprob);
    weights = UnorderedSetWeights(logprobs, rest);
  }
}

double WeightedSet::Mean(std::span<const double> values) const {
  if (weights.empty() || sampling == Sampling::kStopped) return NAN;
  if (sampling == Sampling::kRanked) return values[0];
  // Dividing by the sum keeps rounding from taking a mean of ones past 1. Equal weights count as
  // ones, so that a plain mean is as exact as it can be.
  const double unit = sampling == Sampling::kWithoutReplacement ? 1 : weights[0];
  double sum = 0;
  double total = 0;
  for (size_t i = 0; i < weights.size(); ++i) {
    if (std::isnan(values[i])) continue;
    sum += weights[i] / unit * values[i];
    total += weights[i] / unit;
  }
  return sum / total;
}

}  // namespace decodelab
