// The built-in selectors, which each pick one sample from a set without seeing its references.
#pragma once

#include <vector>

#include "decodelab/api/metric.h"

namespace decodelab {

// Minimum Bayes risk compares every two distinct texts of a set, so it refuses more than this.
constexpr size_t kMostTextsForMbr = 1024;

std::vector<Selector> BuiltinSelectors();

}  // namespace decodelab
