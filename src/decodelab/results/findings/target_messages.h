// What the user is told about a target, in the same words by `run`, `generate` and the library.
#pragma once

#include <string>
#include <string_view>

#include "decodelab/base/set_result.h"

namespace decodelab {

// What can keep an allowed text from being finished, although the constraint fits.
constexpr std::string_view kCausesOfFailure =
    "Check that max_new_tokens, truncation, the stop strings and the settings of end-of-text leave "
    "a way to finish an allowed text";

// Such as "estimated at 2e-17, and certainly between 1.2e-17 and 3e-16". It is empty if the
// estimate is NaN and the search gave no bounds.
std::string DescribeNormalizer(double log_estimate, const SearchOutcome& outcome);
// Says what to do about sets that ran out of rows. `outcome` is that of one of them.
std::string AdviceOnRows(const SearchOutcome& outcome);
// The warning about one set that ran out of rows, or that has no allowed text. Otherwise empty.
std::string DescribeTargetTrouble(const SetResult& set);

}  // namespace decodelab
