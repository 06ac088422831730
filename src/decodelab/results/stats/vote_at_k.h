// The chance that the commonest answer of k independent draws is right, with ties shared.
#pragma once

#include <optional>
#include <span>
#include <string>
#include <vector>

#include "decodelab/results/stats/weighted_set.h"

namespace decodelab {

// An unbiased estimate for each of `ks`. `correct` is 1 or 0 for each sample. The set stands for
// independent draws, at least as many as any k. `seed` must not depend on what was drawn.
std::vector<double> VotesAtK(const WeightedSet& set,
                             std::span<const std::optional<std::string>> answers,
                             std::span<const double> correct, std::span<const size_t> ks,
                             uint64_t seed);

}  // namespace decodelab
