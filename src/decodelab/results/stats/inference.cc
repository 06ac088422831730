#include "decodelab/results/stats/inference.h"

#include <algorithm>
#include <array>
#include <bit>
#include <boost/math/distributions/students_t.hpp>
#include <limits>
#include <numbers>
#include <numeric>

#include "decodelab/results/stats/split_mix.h"

namespace decodelab {
namespace {

constexpr double kTail = kSignificanceLevel / 2;  // On each side of an interval.
constexpr size_t kMeanResamples = 1999;
constexpr size_t kRatioResamples = 9999;

// With this many flips for each comparison, the smallest p-value is 0.005 after Holm's adjustment.
constexpr size_t kFlipsPerComparison = 200;
constexpr size_t kFewestFlips = 1999;
constexpr size_t kMostFlips = 20000;

// A flipped sum that equals the observed one must count as extreme, though rounding may leave it
// smaller by up to this share of the sum of the absolute differences.
constexpr double kTieTolerance = 1e-12;

// The 2.5% and 97.5% quantiles of at least 39 values, which it reorders.
std::pair<double, double> Quantiles(std::vector<double>& values) {
  const auto tail = static_cast<ptrdiff_t>((values.size() + 1) / 40 - 1);
  const auto lower = values.begin() + tail;
  const auto upper = values.end() - 1 - tail;
  std::ranges::nth_element(values, lower);
  const double low = *lower;
  std::ranges::nth_element(values, upper);
  return {low, *upper};
}

// For each resample of `standard`, which has mean 0 and standard deviation 1: its mean over its own
// standard deviation.
std::vector<double> ResampledPivots(const std::vector<double>& standard, uint64_t seed) {
  const size_t n = standard.size();
  const auto count = static_cast<double>(n);
  std::vector<double> pivots(kMeanResamples);
  SplitMix64 random(seed);
  for (double& pivot : pivots) {
    double sum = 0;
    double squares = 0;
    for (size_t i = 0; i < n; i += 2) {  // One draw gives two indices.
      const uint64_t bits = random.Next();
      const double x = standard[IndexBelow(n, bits >> 32)];
      const double y = i + 1 < n ? standard[IndexBelow(n, bits & 0xFFFFFFFF)] : 0;
      sum += x + y;
      squares += x * x + y * y;
    }
    const double mean = sum / count;
    const double variance = (squares - sum * mean) / (count - 1);
    pivot = variance > 1e-12 ? mean / std::sqrt(variance) : std::copysign(INFINITY, sum);
  }
  return pivots;
}

// Half the width of Student's interval for the mean of n values whose standard deviation is 1.
double StudentsHalfWidth(size_t n) {
  const auto count = static_cast<double>(n);
  return quantile(boost::math::students_t(count - 1), 1 - kTail) / std::sqrt(count);
}

Interval StudentsInterval(const Moments& moments) {
  const double half = StudentsHalfWidth(moments.n()) * moments.sd();
  return {moments.mean(), moments.mean() - half, moments.mean() + half, moments.n()};
}

// The sums of `values` under each of `flips` random choices of signs. Values are taken eight at a
// time: a table of their 256 signed sums turns a random byte into one addition.
std::vector<double> FlippedSums(std::vector<double> values, size_t flips, uint64_t seed) {
  values.resize((values.size() + 7) / 8 * 8);
  std::vector<double> sums((flips + 7) / 8 * 8);
  SplitMix64 random(seed);
  for (size_t first = 0; first < values.size(); first += 8) {
    const std::span<const double> eight = std::span(values).subspan(first, 8);
    std::array<double, 256> table{};  // [a bit for each value that is negated]
    table[0] = std::accumulate(eight.begin(), eight.end(), 0.0);
    for (unsigned signs = 1; signs < table.size(); ++signs) {
      const unsigned without_lowest = signs & (signs - 1);
      table[signs] = table[without_lowest] - 2 * eight[std::countr_zero(signs)];
    }
    for (size_t b = 0; b < sums.size(); b += 8) {
      const uint64_t bits = random.Next();
      for (size_t j = 0; j < 8; ++j) sums[b + j] += table[(bits >> (8 * j)) & 0xFF];
    }
  }
  sums.resize(flips);
  return sums;
}

double SumOfSizes(std::span<const double> values) {
  double sum = 0;
  for (const double value : values) sum += std::abs(value);
  return sum;
}

}  // namespace

Interval MeanInterval(std::span<const double> values, uint64_t seed) {
  const Moments moments = MomentsOf(values);
  const size_t n = values.size();
  const double mean = moments.mean();
  const double sd = moments.sd();
  if (n < kFewestUnitsForInterval || sd == 0) return {mean, NAN, NAN, n};
  if (n > kMostToBootstrap) return StudentsInterval(moments);

  std::vector<double> standard;
  for (const double value : values) standard.push_back((value - mean) / sd);
  std::vector<double> pivots = ResampledPivots(standard, seed);
  const auto [low_pivot, high_pivot] = Quantiles(pivots);
  Interval interval{mean, mean - high_pivot * sd, mean - low_pivot * sd, n};
  if (!std::isfinite(low_pivot) || !std::isfinite(high_pivot)) {
    // Most values are equal, so many resamples have no spread. The rest are treated as rare events.
    const auto [least, most] = std::ranges::minmax(values);
    interval = BoundedInterval(values, least, most);
  }
  return WidenedIfFew(interval, values);
}

Interval WidenedIfFew(Interval interval, std::span<const double> values) {
  constexpr size_t kEnough = 20;
  if (values.size() < kFewestUnitsForInterval || values.size() >= kEnough) return interval;
  return Covering(interval, StudentsInterval(MomentsOf(values)));
}

Interval BoundedInterval(std::span<const double> values, double least, double most) {
  const double mean = MomentsOf(values).mean();
  if (values.size() < kFewestUnitsForInterval) return {mean, NAN, NAN, values.size()};
  return {mean, LevelWithChanceAbove(values, least, 1 - kTail),
          LevelWithChanceAbove(values, most, kTail), values.size()};
}

Interval RatioInterval(std::span<const double> tops, std::span<const double> bottoms,
                       uint64_t seed) {
  const size_t n = tops.size();
  const double all_tops = SumOfSizes(tops);
  const double all_bottoms = SumOfSizes(bottoms);
  const double ratio = all_tops / all_bottoms;
  if (n < kFewestUnitsForInterval || std::ranges::equal(tops, bottoms)) return {ratio, NAN, NAN, n};

  // To first order, a prompt adds its share of the top less its share of the bottom to log(ratio).
  Moments parts;
  for (size_t i = 0; i < n; ++i) parts.Add(tops[i] / all_tops - bottoms[i] / all_bottoms);
  const double factor = std::exp(StudentsHalfWidth(n) * parts.sd() * static_cast<double>(n));
  if (n > kMostToBootstrap) return {ratio, ratio / factor, ratio * factor, n};

  std::vector<double> ratios;
  SplitMix64 random(seed);
  for (size_t b = 0; b < kRatioResamples; ++b) {
    double top = 0;
    double bottom = 0;
    for (size_t i = 0; i < n; ++i) {
      const size_t pick = IndexBelow(n, random.Next() >> 32);
      top += tops[pick];
      bottom += bottoms[pick];
    }
    // A resample of zeros alone says nothing about the ratio.
    if (top > 0 || bottom > 0) ratios.push_back(top / bottom);
  }
  const auto [low, high] = Quantiles(ratios);
  return {ratio, std::min(low, ratio / factor), std::max(high, ratio * factor), n};
}

std::vector<double> LinearizeRatio(std::span<const double> rates,
                                   std::span<const double> denominators) {
  const double total = std::accumulate(denominators.begin(), denominators.end(), 0.0);
  const double ratio =
      std::inner_product(rates.begin(), rates.end(), denominators.begin(), 0.0) / total;
  const double mean_denominator = total / static_cast<double>(rates.size());
  std::vector<double> values;
  for (size_t i = 0; i < rates.size(); ++i) {
    values.push_back(ratio + (rates[i] - ratio) * denominators[i] / mean_denominator);
  }
  return values;
}

double SignFlipTest(std::span<const double> differences, size_t flips, uint64_t seed) {
  std::vector<double> values(differences.begin(), differences.end());
  std::erase(values, 0.0);
  if (values.size() < 2) return 1;  // Every flip gives a sum of the same size.

  const double observed = std::abs(std::accumulate(values.begin(), values.end(), 0.0));
  const double threshold = observed - kTieTolerance * SumOfSizes(values);
  size_t extreme = 0;
  for (const double sum : FlippedSums(std::move(values), flips, seed)) {
    extreme += std::abs(sum) >= threshold ? 1 : 0;
  }
  return static_cast<double>(1 + extreme) / static_cast<double>(flips + 1);
}

// Chernoff's bound: for every λ > 0, P(|sum of ±d| >= T) <= 2 exp(-λT) × product of cosh(λd).
// It is least where the sum of d tanh(λd) is T. As any λ gives a true bound, the search for that
// one need not be exact. The bound equals the exact p-value when all differences have one sign, and
// is at most 2 exp(-T² / (2 × sum of d²)).
double SignFlipBound(std::span<const double> differences) {
  const double scale = SumOfSizes(differences);
  if (scale == 0) return 1;
  const double sum = std::accumulate(differences.begin(), differences.end(), 0.0);
  const double threshold = std::abs(sum) / scale - kTieTolerance;
  if (threshold <= 0) return 1;
  std::vector<double> sizes;  // They sum to 1.
  for (const double difference : differences) sizes.push_back(std::abs(difference) / scale);

  const auto too_small = [&](double lambda) {
    double slope = 0;
    for (const double size : sizes) slope += size * std::tanh(lambda * size);
    return slope < threshold;
  };
  double low = 0;  // Of log λ. The bound is above 1 for any λ below 1.
  double high = -std::log(kTieTolerance);
  while (high - low > 1e-6) {
    const double middle = (low + high) / 2;
    if (too_small(std::exp(middle))) {
      low = middle;
    } else {
      high = middle;
    }
  }

  // log cosh(x) is x + log(1 + exp(-2x)) - log 2, and the terms x sum to λ.
  const double lambda = std::exp(low);
  double log_bound = std::numbers::ln2 + lambda * (1 - threshold);
  for (const double size : sizes) {
    log_bound += std::log1p(std::exp(-2 * lambda * size)) - std::numbers::ln2;
  }
  return std::clamp(std::exp(log_bound), std::numeric_limits<double>::min(), 1.0);
}

double PairedPValue(std::span<const double> differences, size_t comparisons, uint64_t seed) {
  const size_t wanted = std::max(kFewestFlips, kFlipsPerComparison * comparisons);
  if (wanted <= kMostFlips) return SignFlipTest(differences, wanted, seed);

  // So many comparisons need smaller p-values than the flips can give. Where no flip is as extreme
  // as the data, Chernoff's bound supplies one, and the test stays valid.
  const double p_value = SignFlipTest(differences, kMostFlips, seed);
  const bool none_as_extreme = p_value < 1.5 / static_cast<double>(kMostFlips + 1);
  return none_as_extreme ? std::min(p_value, SignFlipBound(differences)) : p_value;
}

std::vector<double> Holm(std::span<const double> p_values) {
  std::vector<size_t> order(p_values.size());
  std::iota(order.begin(), order.end(), 0);
  std::ranges::sort(order, {}, [&](size_t i) { return p_values[i]; });
  std::vector<double> adjusted(p_values.size());
  double largest = 0;
  for (size_t rank = 0; rank < order.size(); ++rank) {
    const size_t i = order[rank];
    const auto remaining = static_cast<double>(order.size() - rank);
    largest = std::max(largest, p_values[i] * remaining);
    adjusted[i] = std::min(largest, 1.0);
  }
  return adjusted;
}

}  // namespace decodelab
