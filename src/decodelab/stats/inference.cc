#include "decodelab/stats/inference.h"

#include <algorithm>
#include <array>
#include <bit>
#include <boost/math/distributions/students_t.hpp>
#include <limits>
#include <numbers>
#include <numeric>

#include "decodelab/stats/split_mix.h"

namespace decodelab {
namespace {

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

struct Resamples {
  std::vector<double> means;   // [resample]
  std::vector<double> pivots;  // [resample]: its mean over its own standard deviation.
};

// `standard` has mean 0 and standard deviation 1.
Resamples Resample(const std::vector<double>& standard, uint64_t seed) {
  const size_t n = standard.size();
  const auto count = static_cast<double>(n);
  Resamples resamples{std::vector<double>(kMeanResamples), std::vector<double>(kMeanResamples)};
  SplitMix64 random(seed);
  for (size_t b = 0; b < kMeanResamples; ++b) {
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
    resamples.means[b] = mean;
    if (variance > 1e-12) {
      resamples.pivots[b] = mean / std::sqrt(variance);
    } else {
      resamples.pivots[b] = std::copysign(INFINITY, sum);
    }
  }
  return resamples;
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
  Moments moments;
  for (const double value : values) moments.Add(value);
  const size_t n = values.size();
  const double mean = moments.mean();
  const double sd = moments.sd();
  if (std::isnan(sd)) return {mean, NAN, NAN, n};
  if (sd == 0) return {mean, mean, mean, n};
  if (n > kMostToBootstrap) {
    const auto count = static_cast<double>(n);
    const double half = quantile(boost::math::students_t(count - 1), 0.975) * sd / std::sqrt(count);
    return {mean, mean - half, mean + half, n};
  }

  std::vector<double> standard;
  for (const double value : values) standard.push_back((value - mean) / sd);
  Resamples resamples = Resample(standard, seed);
  const auto [low_pivot, high_pivot] = Quantiles(resamples.pivots);
  if (std::isfinite(low_pivot) && std::isfinite(high_pivot)) {
    return {mean, mean - high_pivot * sd, mean - low_pivot * sd, n};
  }

  // An end that is really 0, as for a rare event, must not be rounded to a number just beside it.
  const auto unstandardize = [&](double x) {
    const double end = mean + x * sd;
    return std::abs(end) < 1e-12 * sd ? 0 : end;
  };
  const auto [low, high] = Quantiles(resamples.means);
  return {mean, unstandardize(low), unstandardize(high), n};
}

Interval RatioInterval(std::span<const double> tops, std::span<const double> bottoms,
                       uint64_t seed) {
  const size_t n = tops.size();
  const double ratio = SumOfSizes(tops) / SumOfSizes(bottoms);
  if (n < 2) return {ratio, NAN, NAN, n};
  if (std::ranges::equal(tops, bottoms)) return {1, 1, 1, n};

  if (n > kMostToBootstrap) {
    // To first order, a prompt adds its share of the top less its share of the bottom to
    // log(ratio).
    const double top = SumOfSizes(tops);
    const double bottom = SumOfSizes(bottoms);
    double variance = 0;
    for (size_t i = 0; i < n; ++i) variance += std::pow(tops[i] / top - bottoms[i] / bottom, 2);
    const double factor = std::exp(1.959964 * std::sqrt(variance));
    return {ratio, ratio / factor, ratio * factor, n};
  }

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
  return {ratio, low, high, n};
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
// one need not be exact.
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

  // These flips are too few to give the small p-values that so many comparisons need. The result
  // stays valid: at a level that the flips can reach they decide, and below it the bound does.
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
