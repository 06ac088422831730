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

// Leaves out the comparisons whose cells could not be paired. The groups are in the order in which
// each first occurs.
std::vector<ComparisonGroup> GroupComparisons(const Design& design, const Summary& summary,
                                              const Naming& naming);

}  // namespace decodelab
