// Estimates of the normaliser: the total mass of a target. docs/targets.md defines each.
#pragma once

#include <span>
#include <string>
#include <vector>

#include "decodelab/engine/work.h"
#include "decodelab/experiment/cell.h"
#include "decodelab/stats/estimators.h"

namespace decodelab {

constexpr const char* kNormalizer = "normalizer";

// One for each of the cell's estimators that applies, and none if it has no target. Which those are
// does not depend on the set.
std::vector<Estimate> EstimateNormalizer(const SetResult& set, const WeightedSet& weighted,
                                         const Cell& cell, std::span<const Estimator> estimators);

// The one of those that is no bound, or NaN.
double UnbiasedNormalizer(std::span<const Estimate> estimates);

// Such as "between 1.2e-17 and 3e-16". It is empty if the search gave no bounds.
std::string DescribeBounds(const SearchOutcome& outcome);
// What to do about sets that ran out of rows, of which this is one.
std::string AdviceOnRows(const SearchOutcome& outcome);
// The warning about one such set, with that advice.
std::string DescribeSetOutOfRows(const SetResult& set);

}  // namespace decodelab
