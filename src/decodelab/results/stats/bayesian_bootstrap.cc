// Rubin's Bayesian bootstrap, with one made-up value that stands for what the sample may have
// missed. It gives the values random weights, uniform among those that sum to 1, and asks where
// their weighted mean falls. Nothing is drawn: a saddlepoint approximation gives the chances.
#include <algorithm>
#include <boost/math/tools/toms748_solve.hpp>
#include <cmath>
#include <cstdint>
#include <numbers>
#include <vector>

#include "decodelab/results/stats/inference.h"

namespace decodelab {
namespace {

// The root of `f`, which has unlike signs at the two ends.
template <class F>
double RootBetween(double low, double high, F f) {
  constexpr unsigned kBits = 36;
  std::uintmax_t most_steps = 200;
  const auto [left, right] = boost::math::tools::toms748_solve(
      f, low, high, boost::math::tools::eps_tolerance<double>(kBits), most_steps);
  return (left + right) / 2;
}

// The distribution of the randomly weighted mean.
class WeightedMean {
 public:
  WeightedMean(std::span<const double> values, double made_up) {
    std::vector<double> sorted(values.begin(), values.end());
    sorted.push_back(made_up);
    std::ranges::sort(sorted);
    for (const double value : sorted) {
      if (counts_.empty() || counts_.back().value != value) counts_.push_back({value, 0});
      ++counts_.back().times;
    }
    size_ = static_cast<double>(sorted.size());
  }

  [[nodiscard]] double least() const { return counts_.front().value; }
  [[nodiscard]] double most() const { return counts_.back().value; }

  // The weights are in proportion to independent exponentials E. So this is the chance that the sum
  // of E × (value - level) is positive, and that sum's cumulant generating function is
  // K(t) = -Σ log(1 - t × (value - level)). Barndorff-Nielsen's r* turns its minimum into a chance.
  [[nodiscard]] double ChanceAbove(double level) const {
    constexpr double kRounding = 1e-13;
    const double width = most() - least();
    if (most() - level <= kRounding * width) return 0;
    if (level - least() <= kRounding * width) return 1;
    const auto gap = [&](double value) { return (value - level) / width; };

    const auto slope = [&](double t) {
      double sum = 0;
      for (const auto& [value, times] : counts_) sum += times * gap(value) / (1 - t * gap(value));
      return sum;
    };
    // At the minimum, no 1 - t × gap is below 1 / size.
    const double reach = 1 - 0.5 / size_;
    const double t = RootBetween(reach / gap(least()), reach / gap(most()), slope);

    double minimum = 0;
    double curvature = 0;  // K''(t) × t².
    for (const auto& [value, times] : counts_) {
      const double product = t * gap(value);
      minimum -= times * std::log1p(-product);
      curvature += times * (product / (1 - product)) * (product / (1 - product));
    }
    // The formula is 0 / 0 where the level is the plain mean, far from any tail that is asked for.
    if (minimum > -1e-9) return 0.5;
    const double root = std::copysign(std::sqrt(-2 * minimum), t);
    const double r_star = root + std::log(std::sqrt(curvature) / std::abs(root)) / root;
    return std::erfc(r_star / std::numbers::sqrt2) / 2;
  }

 private:
  struct Count {
    double value;
    double times;
  };

  std::vector<Count> counts_;  // In increasing order of value.
  double size_;
};

}  // namespace

double ChanceOfMeanAbove(std::span<const double> values, double made_up, double level) {
  return WeightedMean(values, made_up).ChanceAbove(level);
}

double LevelWithChanceAbove(std::span<const double> values, double made_up, double chance) {
  const WeightedMean mean(values, made_up);
  if (mean.least() == mean.most()) return made_up;
  // Searching by the share of the way keeps the search the same for values of any size.
  const auto level = [&](double share) { return std::lerp(mean.least(), mean.most(), share); };
  const auto excess = [&](double share) { return mean.ChanceAbove(level(share)) - chance; };
  return level(RootBetween(0, 1, excess));
}

}  // namespace decodelab
