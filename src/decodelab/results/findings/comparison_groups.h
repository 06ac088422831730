// The comparisons of a run, in groups that one heading describes.
#pragma once

#include <string>
#include <vector>

#include "decodelab/results/compare/compare.h"
#include "decodelab/results/findings/naming.h"

namespace decodelab {

// The comparisons between one pair of strategies. Each side is named by what sets it apart.
struct ComparisonGroup {
  std::vector<const Comparison*> comparisons;
  std::string subject{};   // Such as "beam", or "other values of temperature".
  std::string baseline{};  // Such as "ancestral", or "temperature=1".
  Strings varying{};       // The settings in which its cells differ from each other.
  Strings varying_in_baselines{};
};

// Whether both have one value of it, or both lack it.
bool AgreeOn(const std::string& setting, const Cell& a, const Cell& b);

// Whether its strategy is greedy decoding, which no temperature changes.
inline bool IsGreedy(const Cell& cell) { return cell.columns.Get(option::kStrategy) == "greedy"; }

// Those that have pairs, in the order in which each group first occurs.
std::vector<ComparisonGroup> GroupComparisons(const Design& design, const Summary& summary,
                                              const Naming& naming);

}  // namespace decodelab
