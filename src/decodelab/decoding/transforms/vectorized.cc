// The transforms that use the engine's vector arithmetic.
//
// Which tokens these truncations keep depends on how the softmax's sum is rounded. They take
// that sum from the engine, since one added up in another order would change samples. Temperature
// is here for speed alone: nearly every sweep has it.
#include <algorithm>
#include <array>
#include <cmath>
#include <vector>

#include "decodelab/decoding/transforms/softmax.h"
#include "decodelab/decoding/transforms/transform_chain.h"
#include "decodelab/decoding/transforms/transforms.h"
#include "decodelab/model/backends/cpu/kernels/logit_math.h"

namespace decodelab {
namespace {

// Keeps tokens in order of the distance of their logit from `centre`, until their probability
// reaches `mass`. A histogram of the distances finds the bin where that happens, so only the tokens
// of that bin are sorted.
void KeepNearest(std::span<float> logits, const Softmax& softmax, double centre, double mass) {
  constexpr size_t kBins = 1024;
  constexpr double kBinsPerNat = 32;
  const auto distance = [&](size_t i) { return std::abs(logits[i] - centre); };
  const auto bin = [&](size_t i) {
    return static_cast<int>(std::min(distance(i) * kBinsPerNat, kBins - 1.0));
  };
  std::vector<float> weights(logits.size());  // Probabilities times softmax.total().
  Exponentials(logits, softmax.top(), weights);
  std::array<double, kBins> histogram{};
  for (size_t i = 0; i < logits.size(); ++i) {
    if (weights[i] > 0) histogram[bin(i)] += weights[i];
  }

  // Asking for slightly less lets a mass that is reached exactly count as reached, despite
  // rounding.
  double weight_missing = mass * softmax.total() * (1 - 3e-7);
  int boundary = 0;
  while (boundary + 1 < std::ssize(histogram) && histogram[boundary] < weight_missing) {
    weight_missing -= histogram[boundary];
    ++boundary;
  }

  std::vector<Ranked> in_boundary_bin;
  for (size_t i = 0; i < logits.size(); ++i) {
    if (bin(i) > boundary) {
      logits[i] = kRemoved;
    } else if (bin(i) == boundary && logits[i] != kRemoved) {
      in_boundary_bin.push_back({-distance(i), static_cast<Token>(i)});
    }
  }
  std::sort(in_boundary_bin.begin(), in_boundary_bin.end());  // The nearest first.
  for (const Ranked& entry : in_boundary_bin) {
    if (weight_missing <= 0) logits[entry.token] = kRemoved;
    weight_missing -= weights[entry.token];
  }
}

// Removes the tokens whose probability is below `probability`, but never the likeliest.
void RemoveLessLikelyThan(std::span<float> logits, const Softmax& softmax, double probability) {
  RemoveBelow(logits, std::min(softmax.LogitAt(probability), softmax.top()));
}

const Option<bool> kPLess{
    .name = "p_less",
    .fallback = false,
    .help = "Keeps tokens whose probability is at least the sum of all squared probabilities."};
const Option<double> kXtcProbability{
    .name = "xtc_probability",
    .fallback = 0,
    .help =
        "The chance of dropping all but the least likely of the tokens that reach xtc_threshold.",
    .range = {0, 1}};
const Option<double> kXtcThreshold{
    .name = "xtc_threshold",
    .fallback = 0.1,
    .help = "The probability from which xtc_probability may drop a token.",
    .range = {.min = 0, .max = 1, .open_min = true}};

// Tan, Wu and Howard 2025, arXiv 2509.23234.
void ApplyPLess(std::span<float> logits, bool /*on*/, const History& /*history*/) {
  const Softmax softmax(logits);
  std::vector<float> weights(logits.size());  // Probabilities times softmax.total().
  Exponentials(logits, softmax.top(), weights);
  double squares = 0;
  for (const double weight : weights) squares += weight * weight;
  RemoveLessLikelyThan(logits, softmax, squares / (softmax.total() * softmax.total()));
}

// Other engines toss a coin at each step. This is the mixture of its two outcomes, which draws the
// same tokens with the same chances, and is a pure function.
void ApplyXtc(std::span<float> logits, double chance, const History& history) {
  const Settings parameters = history.parameters != nullptr ? *history.parameters : Settings();
  const Softmax softmax(logits);
  const float floor = softmax.LogitAt(parameters.Get(kXtcThreshold));
  std::vector<Ranked> dropped = softmax.Top(CountAbove(logits, std::nextafter(floor, kRemoved)));
  if (dropped.size() < 2) return;
  dropped.pop_back();
  for (const Ranked& each : dropped) logits[each.token] = kRemoved;

  const Softmax without(logits);
  const double kept = std::exp(without.top() - softmax.top()) * without.total() / softmax.total();
  // The mixture scales a dropped token by 1 - chance, and the others by 1 - chance + chance / kept.
  const double shift = std::log1p(-chance) - std::log(1 - chance + chance / kept);
  for (const Ranked& each : dropped) logits[each.token] = static_cast<float>(each.score + shift);
}

}  // namespace

Transform PLess() { return {kPLess, ApplyPLess, Transform::kCutsTail}; }

Transform ExcludeTopChoices() {
  Transform transform(kXtcProbability, ApplyXtc);
  transform.parameters = {kXtcThreshold};
  return transform;
}

void ApplyTemperature(std::span<float> logits, double temperature, const History& /*history*/) {
  if (IsZeroTemperature(temperature)) {
    const Ranked best = Likeliest(logits, 1).at(0);
    std::ranges::fill(logits, kRemoved);
    logits[best.token] = static_cast<float>(best.score);
    return;
  }
  Divide(logits, static_cast<float>(temperature));
}

// Holtzman et al. 2020, arXiv 1904.09751.
void ApplyTopP(std::span<float> logits, double mass, const History& /*history*/) {
  const Softmax softmax(logits);
  KeepNearest(logits, softmax, softmax.top(), mass);
}

// Meister et al. 2022, arXiv 2202.00666.
void ApplyTypicalP(std::span<float> logits, double mass, const History& /*history*/) {
  const Softmax softmax(logits);
  // The logit of a token whose surprise equals the entropy.
  const double typical_logit = softmax.top() + std::log(softmax.total()) - softmax.Entropy();
  KeepNearest(logits, softmax, typical_logit, mass);
}

// The epsilon and eta cutoffs are from Hewitt et al. 2022, arXiv 2210.15191.
void ApplyEpsilonCutoff(std::span<float> logits, double epsilon, const History& /*history*/) {
  const Softmax softmax(logits);
  RemoveLessLikelyThan(logits, softmax, epsilon);
}

void ApplyEtaCutoff(std::span<float> logits, double epsilon, const History& /*history*/) {
  const Softmax softmax(logits);
  const double eta = std::min(epsilon, std::sqrt(epsilon) * std::exp(-softmax.Entropy()));
  RemoveLessLikelyThan(logits, softmax, eta);
}

}  // namespace decodelab
