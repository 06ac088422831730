#include "decodelab/results/stats/weighted_set.h"

#include <algorithm>
#include <cmath>
#include <numeric>

#include "decodelab/base/errors.h"
#include "decodelab/results/metrics/ngrams.h"

namespace decodelab {
namespace {

// With less probability than this outside the set, the estimators give the plain sum over it.
constexpr double kNothingLeft = 1e-14;

// Weights in proportion to these masses, however small they are. They are all 0 if the masses are.
std::vector<double> Normalized(std::vector<double> log_masses) {
  const double top = std::ranges::max(log_masses);
  if (top == -INFINITY) return std::vector<double>(log_masses.size());
  std::vector<double> weights = std::move(log_masses);
  for (double& weight : weights) weight = std::exp(weight - top);
  const double total = std::accumulate(weights.begin(), weights.end(), 0.0);
  for (double& weight : weights) weight /= total;
  return weights;
}

// The probabilities of the distinct sequences, scaled to sum to 1.
std::vector<double> ScaledProbabilities(std::span<const Sample> samples) {
  std::vector<double> logprobs(samples.size(), -INFINITY);
  for (const size_t i : DistinctSequences(samples)) logprobs[i] = samples[i].sampler_logprob;
  return Normalized(std::move(logprobs));
}

std::vector<double> WeightsFrom(std::span<const Sample> samples,
                                std::optional<double> Sample::* log_mass) {
  std::vector<double> log_masses;
  for (const Sample& sample : samples) {
    if (!(sample.*log_mass)) Refuse("a weighted sample lacks its `log_weight` or `log_target`");
    log_masses.push_back(*(sample.*log_mass));
  }
  return Normalized(std::move(log_masses));
}

// Given its opening, a sample's value is unbiased for the mean value of that opening. So weights
// that are right for the openings are right for the samples.
std::vector<double> WeightsOfOpenings(std::span<const Sample> samples, size_t requested) {
  std::vector<double> logprobs;
  long double rest = 1;
  for (const Sample& sample : samples) {
    const std::span<const double> of_tokens = sample.token_sampler_logprobs;
    if (!sample.opening_length || *sample.opening_length > of_tokens.size()) {
      Refuse("a sample with a distinct opening lacks its `opening_length`");
    }
    const std::span<const double> opening = of_tokens.first(*sample.opening_length);
    logprobs.push_back(std::accumulate(opening.begin(), opening.end(), 0.0));
    rest -= std::exp(logprobs.back());
  }
  if (samples.size() < requested || rest < kNothingLeft) return Normalized(std::move(logprobs));
  return UnorderedSetWeights(logprobs, static_cast<double>(rest));
}

std::vector<double> SharesOfReplays(const std::vector<std::vector<size_t>>& replays) {
  std::vector<double> shares(replays[0].size());
  for (const std::vector<size_t>& replay : replays) {
    for (const size_t i : replay) ++shares[i];
  }
  for (double& share : shares) share /= static_cast<double>(replays.size() * shares.size());
  return shares;
}

}  // namespace

Sampling SamplingOf(Guarantee guarantee, bool stops_early) {
  if (guarantee == Guarantee::kDeterministic) return Sampling::kRanked;
  if (stops_early) return Sampling::kStopped;
  if (guarantee == Guarantee::kIndependent) return Sampling::kIndependent;
  if (guarantee == Guarantee::kWithoutReplacement) return Sampling::kWithoutReplacement;
  if (guarantee == Guarantee::kWeighted) return Sampling::kWeighted;
  if (guarantee == Guarantee::kDistinctOpenings) return Sampling::kOpenings;
  return Sampling::kDependent;
}

WeightedSet::WeightedSet(size_t count)
    : sampling(Sampling::kIndependent),
      weights(count, 1 / static_cast<double>(count)),
      probabilities(count),
      rest(1),
      draws(count) {}

WeightedSet::WeightedSet(std::span<const Sample> samples, Sampling sampling, size_t requested,
                         bool out_of_rows, Guarantee guarantee)
    : sampling(sampling), probabilities(samples.size()), draws(samples.size()) {
  long double outside = 1;
  for (const size_t i : DistinctSequences(samples)) {
    probabilities[i] = std::exp(samples[i].sampler_logprob);
    outside -= probabilities[i];
  }
  rest = std::max(0.0, static_cast<double>(outside));
  const bool nothing_left = rest < kNothingLeft && sampling != Sampling::kArrivals;
  exhaustive = !out_of_rows && (samples.size() < requested || nothing_left);
  if (samples.empty()) return;

  // A stopped set with replacement gets equal weights, since its likely sequences already repeat.
  const bool stopped = sampling == Sampling::kStopped;
  if (stopped && guarantee == Guarantee::kWithoutReplacement) {
    weights = ScaledProbabilities(samples);
  } else if (sampling == Sampling::kWeighted || (stopped && guarantee == Guarantee::kWeighted)) {
    weights = WeightsFrom(samples, &Sample::log_weight);
  } else if (sampling == Sampling::kArrivals && exhaustive) {
    // The set holds every allowed sequence, so each one's share of the mass is its probability.
    this->sampling = Sampling::kWithoutReplacement;
    weights = WeightsFrom(samples, &Sample::log_target);
    probabilities = weights;
    rest = 0;
    draws = requested;
  } else if (sampling == Sampling::kArrivals) {
    replays = ReplayArrivals(samples);
    weights = SharesOfReplays(replays);
  } else if (sampling == Sampling::kOpenings) {
    weights = WeightsOfOpenings(samples, requested);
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
  const bool equal = sampling == Sampling::kIndependent || sampling == Sampling::kDependent;
  const double unit = equal ? weights[0] : 1;
  double sum = 0;
  double total = 0;
  for (size_t i = 0; i < weights.size(); ++i) {
    if (std::isnan(values[i]) || (weights[i] == 0 && std::isinf(values[i]))) continue;
    sum += weights[i] / unit * values[i];
    total += weights[i] / unit;
  }
  return sum / total;
}

}  // namespace decodelab
