#include "decodelab/results/findings/interval_text.h"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>

namespace decodelab {
namespace {

constexpr int kFewestDigits = 2;
constexpr int kUsualDigits = 3;
constexpr int kMostDigits = 10;

// The power of ten of its first digit.
double FirstPlace(double value) { return std::floor(std::log10(std::abs(value))); }

// The fewest digits at which a step in the last one is at most a quarter of the interval's width.
int DigitsFor(const Interval& interval) {
  if (!IsWorthShowing(interval)) return kUsualDigits;
  const double digits =
      FirstPlace(interval.mean) - FirstPlace((interval.high - interval.low) / 4) + 1;
  return static_cast<int>(std::clamp<double>(digits, kFewestDigits, kMostDigits));
}

std::string WithDigits(double value, int digits) {
  if (value == 0) return "0";
  std::string scientific = fmt::format("{:.{}e}", value, digits - 1);
  if (!std::isfinite(value)) return scientific;
  const int exponent = std::stoi(scientific.substr(scientific.find('e') + 1));
  if (exponent < -4 || exponent > std::max(4, digits - 1)) return scientific;
  if (exponent >= 0) digits = std::max(digits, kUsualDigits);  // So that 1.90 lines up with 0.95.
  return fmt::format("{:.{}f}", value, std::max(0, digits - 1 - exponent));
}

// Differences that cancel can leave a tiny rounding error, which is shown as 0.
double WithoutRounding(double value, const Interval& interval) {
  return std::abs(value) < 1e-12 * (interval.high - interval.low) ? 0 : value;
}

// An end that is smaller than the mean gets no more decimal places than it needs.
std::string ShowEnd(double end, const Interval& interval) {
  const double places_below = std::max(0.0, FirstPlace(interval.mean) - FirstPlace(end));
  const double digits = std::max<double>(kFewestDigits, DigitsFor(interval) - places_below);
  return WithDigits(WithoutRounding(end, interval), static_cast<int>(digits));
}

}  // namespace

std::string ShowMean(const Interval& interval) {
  return WithDigits(WithoutRounding(interval.mean, interval), DigitsFor(interval));
}

std::string ShowEnds(const Interval& interval) {
  if (!IsWorthShowing(interval)) return "";
  return fmt::format("[{}, {}]", ShowEnd(interval.low, interval), ShowEnd(interval.high, interval));
}

std::string ShowInterval(const Interval& interval) {
  return ShowMean(interval) + (IsWorthShowing(interval) ? " " : "") + ShowEnds(interval);
}

}  // namespace decodelab
