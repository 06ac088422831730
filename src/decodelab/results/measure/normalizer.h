// Estimates of the normalizer: the total mass of a target. docs/targets.md defines each.
#pragma once

#include <optional>
#include <span>
#include <vector>

#include "decodelab/base/set_result.h"
#include "decodelab/experiment/cell.h"
#include "decodelab/results/stats/estimators.h"

namespace decodelab {

constexpr const char* kNormalizer = "normalizer";

// The logarithm of the one unbiased estimate that these estimators give, or NaN.
double LogNormalizer(const SetResult& set, const WeightedSet& weighted,
                     std::span<const Estimator> estimators);

// Returns that estimate and the bounds, or nothing if the cell has no target. Every set of a cell
// gets the same list of estimators.
std::vector<Estimate> EstimateNormalizer(const SetResult& set, const WeightedSet& weighted,
                                         const Cell& cell, std::span<const Estimator> estimators);

}  // namespace decodelab
