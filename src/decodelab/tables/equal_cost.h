// Comparing strategies for the same cost, rather than for the same number of samples.
#pragma once

#include "decodelab/tables/compare.h"

namespace decodelab {

// The indices in Summary::metrics of the gain and the cost at one K.
struct GainAndCost {
  size_t k;
  size_t hit;
  size_t rows;
};

// One for each of `ks` that has both metrics.
std::vector<GainAndCost> FindGainsAndCosts(const Summary& summary, std::span<const size_t> ks);

// The points of the cell and of its baseline whose mean rows are about equal, and the most that
// both can afford. Empty if there are none, or only those of a single sample each.
std::optional<std::pair<GainAndCost, GainAndCost>> MatchCosts(std::span<const GainAndCost> points,
                                                              const Summary& summary,
                                                              const Comparison& comparison);

// Writes nothing unless some comparison has an EqualCost.
void WriteEqualCosts(const fs::path& path, const Design& design, const Summary& summary);

}  // namespace decodelab
