#include "decodelab/results/findings/target_messages.h"

#include <fmt/ranges.h>

#include <algorithm>
#include <cmath>
#include <numbers>

#include "decodelab/base/strings.h"

namespace decodelab {
namespace {

// The mass may be too small for a double, so it is given as a logarithm.
std::string ShowMass(double log_mass) {
  constexpr double kSmallestLog = -700;
  if (log_mass > kSmallestLog || std::isinf(log_mass)) {
    return fmt::format("{:.4g}", std::exp(log_mass));
  }
  const double digits = log_mass / std::numbers::ln10;
  const double exponent = std::floor(digits);
  return fmt::format("{:.4g}e{:.0f}", std::pow(10, digits - exponent), exponent);
}

}  // namespace

std::string DescribeNormalizer(double log_estimate, const SearchOutcome& outcome) {
  Strings parts;
  if (!std::isnan(log_estimate)) parts.push_back("estimated at " + ShowMass(log_estimate));
  if (outcome.log_lower_bound && outcome.log_upper_bound) {
    parts.push_back(fmt::format("certainly between {} and {}", ShowMass(*outcome.log_lower_bound),
                                ShowMass(*outcome.log_upper_bound)));
  }
  return fmt::format("{}", fmt::join(parts, ", and "));
}

std::string AdviceOnRows(const SearchOutcome& outcome) {
  const std::string bounds = DescribeNormalizer(NAN, outcome);
  return (bounds.empty() ? "" : "Its normalizer is " + bounds + ". ") +
         "Raise max_rows, lower max_new_tokens, narrow the constraint, or approximate the target "
         "with strategy: smc";
}

std::string DescribeTargetTrouble(const SetResult& set) {
  if (set.outcome.out_of_rows) {
    return fmt::format("the search ran out of rows at max_rows, with {} after {}. {}",
                       Count(set.samples.size(), "sequence"), Count(set.model_rows, "row"),
                       AdviceOnRows(set.outcome));
  }
  if (set.outcome.log_upper_bound == -INFINITY) {
    return fmt::format("no allowed text is possible. {}", kCausesOfFailure);
  }
  const auto failed = [](const Sample& sample) { return sample.finish == Finish::kFailed; };
  if (set.samples.empty() || !std::ranges::all_of(set.samples, failed)) return "";
  return fmt::format("every sequence failed. {}, or look ahead with strategy: astar",
                     kCausesOfFailure);
}

}  // namespace decodelab
