// Intervals and tests over prompts. Each is a pure function of its values and seed.
#pragma once

#include <cmath>
#include <cstdint>
#include <span>
#include <vector>

namespace decodelab {

// NaN stands for what is undefined.
struct Interval {
  double mean = NAN;
  double low = NAN;
  double high = NAN;
  size_t n = 0;
};

// Widens `interval` until it holds `other`.
inline Interval Covering(Interval interval, const Interval& other) {
  interval.low = std::fmin(interval.low, other.low);
  interval.high = std::fmax(interval.high, other.high);
  return interval;
}

constexpr double kSignificanceLevel = 0.05;

// Fewer values than this get no interval.
constexpr size_t kFewestUnitsForInterval = 4;
// Beyond this many values the interval is Student's, to which the bootstrap's converges.
constexpr size_t kMostToBootstrap = 5000;

// The mean with a 95% bootstrap-t interval. There is none if all values are equal: that they agree
// does not show that every other would.
Interval MeanInterval(std::span<const double> values, uint64_t seed);

// The mean with Gaffke's 95% interval, for values that cannot be outside `least` and `most`. Each
// end allows for one more value, at the limit on its side. For values that are all 0 or 1 it is
// Clopper and Pearson's interval.
Interval BoundedInterval(std::span<const double> values, double least, double most);

// In the Bayesian bootstrap: the chance that the randomly weighted mean of `values` and `made_up`
// is above `level`, and the level that it is above with this `chance`.
double ChanceOfMeanAbove(std::span<const double> values, double made_up, double level);
double LevelWithChanceAbove(std::span<const double> values, double made_up, double chance);

// Resampling a few values understates their spread. So with fewer than 20, an interval for their
// mean is widened until it holds Student's.
Interval WidenedIfFew(Interval interval, std::span<const double> values);

// The sum of `tops` over the sum of `bottoms`, with a 95% interval that holds both the percentiles
// from resampling the pairs and Student's interval for the log ratio. No value is negative, and
// neither sum is 0.
Interval RatioInterval(std::span<const double> tops, std::span<const double> bottoms,
                       uint64_t seed);

// The delta method, for units that each have a rate and its denominator. The mean of the result is
// the ratio of the totals, and its spread gives that ratio's intervals and tests.
std::vector<double> LinearizeRatio(std::span<const double> rates,
                                   std::span<const double> denominators);

// The two-sided p-value of the hypothesis that each difference is as likely to have either sign,
// from `flips` random choices of the signs. It is never below 1 / (flips + 1).
double SignFlipTest(std::span<const double> differences, size_t flips, uint64_t seed);

// A number that is certainly no smaller than the p-value that all 2^n choices of signs would give.
double SignFlipBound(std::span<const double> differences);

// The sign-flip test for one of `comparisons` whose p-values will be adjusted together. Its cost
// has a limit that does not depend on their number.
double PairedPValue(std::span<const double> differences, size_t comparisons, uint64_t seed);

// Holm's adjustment, in the order given.
std::vector<double> Holm(std::span<const double> p_values);

// A running mean and standard deviation, by Welford's method.
class Moments {
 public:
  void Add(double x) {
    ++n_;
    const double gap = x - mean_;
    mean_ += gap / static_cast<double>(n_);
    squares_ += gap * (x - mean_);
    scaled_squares_ += (gap * kScale) * ((x - mean_) * kScale);
  }
  [[nodiscard]] size_t n() const { return n_; }
  [[nodiscard]] double mean() const { return n_ > 0 ? mean_ : NAN; }
  [[nodiscard]] double sd() const {
    if (n_ < 2) return NAN;
    const auto degrees = static_cast<double>(n_ - 1);
    if (squares_ > 1 / kScale) return std::sqrt(squares_ / degrees);
    return std::sqrt(scaled_squares_ / degrees) / kScale;
  }

 private:
  // The square of a rare event's probability may be too small for a double, unless it is scaled.
  static constexpr double kScale = 0x1p600;

  size_t n_ = 0;
  double mean_ = 0;
  double squares_ = 0;  // The sum of squared distances from the mean.
  double scaled_squares_ = 0;
};

inline Moments MomentsOf(std::span<const double> values) {
  Moments moments;
  for (const double value : values) moments.Add(value);
  return moments;
}

}  // namespace decodelab
