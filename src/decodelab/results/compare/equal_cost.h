// Comparing strategies for the same cost, rather than for the same number of samples.
#pragma once

#include <array>
#include <string_view>

#include "decodelab/results/compare/compare.h"

namespace decodelab {

constexpr std::array<std::string_view, 2> kKindsOfCost{"rows", "tokens"};

// The indices in Summary::metrics of the gain and the costs at one K.
struct GainAndCost {
  size_t k;
  size_t hit;
  size_t rows;
  size_t tokens;

  [[nodiscard]] Spending SpendingOf(size_t cell, const Summary& summary) const {
    return {k, summary.means[cell][rows].mean, summary.means[cell][tokens].mean};
  }
};

// One for each of `ks` that has all three metrics.
std::vector<GainAndCost> FindGainsAndCosts(const Summary& summary, std::span<const size_t> ks);

// The costliest points of the cell and of its baseline whose mean `cost` is about equal, and each
// of which is the nearest to the other. Empty if there are none, or only those of one sample each.
std::optional<std::pair<GainAndCost, GainAndCost>> MatchCosts(std::string_view cost,
                                                              std::span<const GainAndCost> points,
                                                              const Summary& summary,
                                                              const Comparison& comparison);

// Writes nothing unless some comparison has an EqualCost.
void WriteEqualCosts(const fs::path& path, const Design& design, const Summary& summary);

}  // namespace decodelab
