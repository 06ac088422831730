// The conformance suite as `check` presents it.
#pragma once

#include "decodelab/decodelab.h"
#include "decodelab/experiment/keys.h"

namespace decodelab {

// CheckStrategy, with the settings in a mapping. Those that would have no effect are refused.
std::vector<CheckResult> CheckWithKeys(const std::string& strategy, const Yaml& mapping,
                                       const Keys& keys);
// A line for each check.
std::string DescribeChecks(const std::vector<CheckResult>& results);

}  // namespace decodelab
