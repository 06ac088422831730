#include "decodelab/results/stats/paired.h"

#include <algorithm>
#include <functional>
#include <numeric>
#include <vector>

namespace decodelab {
namespace {

// How often two draws for one prompt disagree, over how often two draws for any prompts do. It is 0
// if each prompt is all or nothing, and near 1 if the prompts are alike and have many draws.
double DisagreementOf(std::span<const double> shares) {
  double within = 0;
  double total = 0;
  for (const double share : shares) {
    within += share * (1 - share);
    total += share;
  }
  const double mean = total / static_cast<double>(shares.size());
  return within > 0 && mean < 1 ? within / (total * (1 - mean)) : 0;
}

// Whether right answers, or wrong ones, add up to so few whole prompts that a kind of prompt which
// gives nothing else may well be missing from the sample.
bool IsRare(std::span<const double> shares) {
  constexpr double kFewestPrompts = 2;
  const double total = std::accumulate(shares.begin(), shares.end(), 0.0);
  return std::min(total, static_cast<double>(shares.size()) - total) < kFewestPrompts;
}

// The made-up difference is at least as large as any that was seen, since those can come again.
Interval IntervalWithPair(std::span<const double> differences, double step) {
  const auto [least, most] = std::ranges::minmax(differences);
  return BoundedInterval(differences, std::min(least, -step), std::max(most, step));
}

std::vector<double> Differences(std::span<const double> own, std::span<const double> baseline) {
  std::vector<double> differences(own.size());
  std::ranges::transform(own, baseline, differences.begin(), std::minus());
  return differences;
}

// The largest of the p-values from the signs, from the made-up pair and from the interval.
PairedTest TestWith(const Interval& interval, std::vector<double> differences, double step,
                    size_t comparisons, uint64_t seed) {
  double p_value = PairedPValue(differences, comparisons, seed);
  if (step > 0) {
    if (interval.mean > 0) {  // The made-up pair is positive, and must oppose the mean.
      for (double& difference : differences) difference = -difference;
    }
    p_value = std::clamp(2 * ChanceOfMeanAbove(differences, step, 0), p_value, 1.0);
  }
  if (interval.low <= 0 && interval.high >= 0) p_value = std::max(p_value, kSignificanceLevel);
  return {interval, p_value};
}

}  // namespace

void Skew::Add(double draw) {
  ++n_;
  const double shift = (draw - mean_) / n_;
  const double square = shift * shift * n_ * (n_ - 1);
  cubes_ += square * shift * (n_ - 2) - 3 * shift * squares_;
  squares_ += square;
  mean_ += shift;
}

PairedTest CompareMeans(std::span<const double> own, std::span<const double> baseline, double step,
                        size_t comparisons, uint64_t seed) {
  std::vector<double> differences = Differences(own, baseline);
  Interval interval = MeanInterval(differences, seed);
  if (step > 0) interval = Covering(interval, IntervalWithPair(differences, step));
  return TestWith(interval, std::move(differences), step, comparisons, seed);
}

PairedTest CompareShares(std::span<const double> own, std::span<const double> baseline, double step,
                         size_t comparisons, uint64_t seed) {
  // Draws that nearly always agree, as at a low temperature, count as fewer, so the step grows.
  // For k independent draws against very many, this step is about 1 / k too.
  const auto [less, more] = std::minmax({DisagreementOf(own), DisagreementOf(baseline)});
  step = less > 0 ? std::max(step, 1 - less / more) : 1;
  if (IsRare(own) || IsRare(baseline)) step = 1;

  std::vector<double> differences = Differences(own, baseline);
  Interval interval = WidenedIfFew(IntervalWithPair(differences, step), differences);
  interval.low = std::max(interval.low, -1.0);
  interval.high = std::min(interval.high, 1.0);
  return TestWith(interval, std::move(differences), step, comparisons, seed);
}

}  // namespace decodelab
