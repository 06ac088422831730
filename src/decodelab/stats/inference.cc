#include "decodelab/stats/inference.h"

#include <algorithm>
#include <array>
#include <bit>
#include <boost/math/distributions/students_t.hpp>
#include <numeric>

#include "decodelab/base/hash.h"

namespace decodelab {
namespace {

constexpr size_t kResamples = 1999;
constexpr size_t kTail = (kResamples + 1) / 40 - 1;  // The index of the 2.5% quantile.

// SplitMix64. The standard library's distributions differ between implementations.
class Random {
 public:
  explicit Random(uint64_t seed) : state_(Mix(seed)) {}
  uint64_t operator()() { return Mix(state_ += 0x9E3779B97F4A7C15); }

 private:
  uint64_t state_;
};

std::pair<double, double> Quantiles(std::vector<double>& values) {
  std::ranges::nth_element(values, values.begin() + kTail);
  const double low = values[kTail];
  std::ranges::nth_element(values, values.end() - 1 - kTail);
  return {low, values[kResamples - 1 - kTail]};
}

}  // namespace

Interval MeanInterval(std::span<const double> values, uint64_t seed) {
  Moments moments;
  for (const double value : values) moments.Add(value);
  const size_t n = values.size();
  const double mean = moments.mean();
  const double sd = moments.sd();
  if (!(sd > 0)) return {mean, mean + sd, mean + sd, n};  // All equal, or too few to tell.
  const auto count = static_cast<double>(n);
  if (n > kMostToBootstrap) {
    const double half = quantile(boost::math::students_t(count - 1), 0.975) * sd / std::sqrt(count);
    return {mean, mean - half, mean + half, n};
  }

  std::vector<double> standard;
  for (const double value : values) standard.push_back((value - mean) / sd);
  std::vector<double> means(kResamples);
  std::vector<double> pivots(kResamples);  // In units of sd, like `means`.
  Random random(seed);
  for (size_t b = 0; b < kResamples; ++b) {
    double sum = 0;
    double squares = 0;
    for (size_t i = 0; i < n; i += 2) {  // One draw gives two indices.
      const uint64_t bits = random();
      const double x = standard[(bits >> 32) * n >> 32];
      const double y = i + 1 < n ? standard[(bits & 0xFFFFFFFF) * n >> 32] : 0;
      sum += x + y;
      squares += x * x + y * y;
    }
    means[b] = sum / count;
    const double variance = (squares - sum * means[b]) / (count - 1);
    pivots[b] = variance > 1e-12 ? means[b] / std::sqrt(variance) : std::copysign(INFINITY, sum);
  }
  if (const auto [low, high] = Quantiles(pivots); std::isfinite(low) && std::isfinite(high)) {
    return {mean, mean - high * sd, mean - low * sd, n};
  }
  const auto [low, high] = Quantiles(means);
  // An end that is really 0, as for a rare event, must not come out just beside it.
  const auto end = [&](double x) {
    return std::abs(mean + x * sd) < 1e-12 * sd ? 0 : mean + x * sd;
  };
  return {mean, end(low), end(high), n};
}

double SignFlipTest(std::span<const double> differences, size_t flips, uint64_t seed) {
  std::vector<double> values(differences.begin(), differences.end());
  std::erase(values, 0.0);
  if (values.empty()) return 1;
  double observed = 0;
  double scale = 0;
  for (const double value : values) {
    observed += value;
    scale += std::abs(value);
  }
  // Eight values at a time: a table of their 256 signed sums turns a random byte into one addition.
  values.resize((values.size() + 7) / 8 * 8);
  std::vector<double> sums((flips + 7) / 8 * 8);
  Random random(seed);
  for (size_t first = 0; first < values.size(); first += 8) {
    const std::span<const double> eight = std::span(values).subspan(first, 8);
    std::array<double, 256> table{std::accumulate(eight.begin(), eight.end(), 0.0)};
    for (unsigned signs = 1; signs < table.size(); ++signs) {
      table[signs] = table[signs & (signs - 1)] - 2 * eight[std::countr_zero(signs)];
    }
    for (size_t b = 0; b < sums.size(); b += 8) {
      const uint64_t bits = random();
      for (size_t j = 0; j < 8; ++j) sums[b + j] += table[bits >> 8 * j & 0xFF];
    }
  }
  const double bar =
      std::abs(observed) - 1e-12 * scale;  // Equal sums must count, despite rounding.
  const auto extreme = std::ranges::count_if(std::span(sums).first(flips),
                                             [&](double sum) { return std::abs(sum) >= bar; });
  return static_cast<double>(1 + extreme) / static_cast<double>(flips + 1);
}

std::vector<double> Holm(std::span<const double> p_values) {
  std::vector<size_t> order(p_values.size());
  std::iota(order.begin(), order.end(), 0);
  std::ranges::sort(order, {}, [&](size_t i) { return p_values[i]; });
  std::vector<double> adjusted(p_values.size());
  double running = 0;
  size_t left = order.size();
  for (const size_t i : order) {
    running = std::max(running, p_values[i] * static_cast<double>(left--));
    adjusted[i] = std::min(running, 1.0);
  }
  return adjusted;
}

}  // namespace decodelab
