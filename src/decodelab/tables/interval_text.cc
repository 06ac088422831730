#include "decodelab/tables/interval_text.h"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>

namespace decodelab {
namespace {

constexpr int kFewestDigits = 2;
constexpr int kUsualDigits = 3;
constexpr int kMostDigits = 6;

// The fewest at which one step of the mean's last digit is no more than a quarter of the width.
int DigitsFor(const Interval& interval) {
  if (!IsWorthShowing(interval)) return kUsualDigits;
  const double first_place = std::floor(std::log10(std::abs(interval.mean)));
  const double finest_place = std::floor(std::log10((interval.high - interval.low) / 4));
  const double digits = first_place - finest_place + 1;
  return static_cast<int>(std::clamp<double>(digits, kFewestDigits, kMostDigits));
}

std::string WithDigits(double value, int digits) {
  if (value == 0) return "0";
  const std::string scientific = fmt::format("{:.{}e}", value, digits - 1);
  if (!std::isfinite(value)) return scientific;
  const int exponent = std::stoi(scientific.substr(scientific.find('e') + 1));
  if (exponent < -4 || exponent > 4) return scientific;
  if (exponent >= 0) digits = std::max(digits, kUsualDigits);  // So that 1.90 lines up with 0.95.
  return fmt::format("{:.{}f}", value, std::max(0, digits - 1 - exponent));
}

}  // namespace

std::string ShowMean(const Interval& interval) {
  // Differences that cancel leave only the rounding of their sum.
  const bool cancels = std::abs(interval.mean) < 1e-12 * (interval.high - interval.low);
  return WithDigits(cancels ? 0 : interval.mean, DigitsFor(interval));
}

std::string ShowInterval(const Interval& interval) {
  if (!IsWorthShowing(interval)) return ShowMean(interval);
  const int digits = DigitsFor(interval);
  return fmt::format("{} [{}, {}]", ShowMean(interval), WithDigits(interval.low, digits),
                     WithDigits(interval.high, digits));
}

}  // namespace decodelab
