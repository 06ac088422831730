// pass@k: the chance that k independent draws hold a right answer.
#pragma once

#include <span>

#include "decodelab/results/stats/weighted_set.h"

namespace decodelab {

// An unbiased estimate, which for independent draws is that of Chen et al. 2021, arXiv 2107.03374.
// `correct` is 1 or 0 for each sample. The set stands for independent draws, at least k of them.
double PassAtK(const WeightedSet& set, std::span<const double> correct, size_t k);

}  // namespace decodelab
