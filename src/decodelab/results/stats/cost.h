// Which K sequences of a set a strategy would have given alone, and what they cost.
#pragma once

#include <optional>
#include <span>
#include <vector>

#include "decodelab/api/strategy.h"

namespace decodelab {

struct Cost {
  double rows = 0;    // Distinct prefixes that went through the model, the empty one included.
  double tokens = 0;  // What an engine that shares no prefix would pay.
};

// The indices of k of a set's `size` samples, or of all if there are no more. There is no such
// choice of evenly spaced ones unless k divides the size.
std::optional<std::vector<size_t>> SubsetOfSize(size_t k, size_t size, Subsets subsets);

// The cost of making just these samples, if no row is wasted.
Cost CostOfSubset(std::span<const Sample> samples, std::span<const size_t> subset);
// The cost of a whole set. Each row that led to no sample counts as one token too.
Cost CostOfSet(std::span<const Sample> samples, int64_t model_rows);

}  // namespace decodelab
