// Estimates from the times at which A* sampling draws its sequences. Each allowed sequence arrives
// at the rate of its mass in the target, and a sample's `gumbel` is -log of its time.
#include <algorithm>
#include <bit>
#include <cmath>
#include <queue>

#include "decodelab/base/errors.h"
#include "decodelab/base/log_space.h"
#include "decodelab/results/stats/split_mix.h"
#include "decodelab/results/stats/weighted_set.h"

namespace decodelab {
namespace {

constexpr size_t kMostArrivalReplays = 32;
constexpr size_t kMostReplayedDraws = 1 << 12;

double LogTime(const Sample& sample) {
  if (!sample.gumbel || !sample.log_target) {
    Refuse("the arrival estimator needs each sample's `gumbel` and `log_target`");
  }
  return -*sample.gumbel;
}

std::vector<size_t> ReplayOnce(std::span<const Sample> samples, SplitMix64& random) {
  using Arrival = std::pair<double, size_t>;  // The logarithm of a time, and a sample.
  std::priority_queue<Arrival, std::vector<Arrival>, std::greater<>> due;
  for (size_t i = 0; i < samples.size(); ++i) due.emplace(LogTime(samples[i]), i);
  std::vector<size_t> draws;
  while (draws.size() < samples.size()) {
    const auto [log_time, i] = due.top();
    due.pop();
    draws.push_back(i);
    const double log_wait = std::log(-std::log1p(-random.Uniform())) - *samples[i].log_target;
    due.emplace(LogAdd(log_time, log_wait), i);
  }
  return draws;
}

}  // namespace

// The normalizer times the j-th time is a Gamma(j, 1) variable.
double LogNormalizerFromArrivals(std::span<const Sample> samples) {
  if (samples.size() < 2) return NAN;
  return std::log(samples.size() - 1) - LogTime(samples.back());
}

// It sums each sample's mass, divided by its chance of arriving before the last sample did.
double LogNormalizerFromFirstArrivals(std::span<const Sample> samples) {
  if (samples.size() < 2) return NAN;
  const double log_time = LogTime(samples.back());
  double log_sum = kLogZero;
  for (const Sample& sample : samples.first(samples.size() - 1)) {
    const double log_mass = sample.log_target.value_or(kLogZero);
    log_sum = LogAdd(log_sum, log_mass - LogGumbelSurvival(log_mass + log_time));
  }
  return log_sum;
}

// The seed is the first arrival's time. That differs from set to set and is independent of which
// sequence arrived, and its low bits say nothing about the other times.
std::vector<std::vector<size_t>> ReplayArrivals(std::span<const Sample> samples) {
  SplitMix64 random(std::bit_cast<uint64_t>(LogTime(samples[0])));
  const size_t count =
      std::clamp<size_t>(kMostReplayedDraws / samples.size(), 1, kMostArrivalReplays);
  std::vector<std::vector<size_t>> replays(count);
  for (std::vector<size_t>& replay : replays) replay = ReplayOnce(samples, random);
  return replays;
}

}  // namespace decodelab
