// Each cell's means with intervals, and its paired differences from the baseline.
#pragma once

#include "decodelab/tables/measure.h"

namespace decodelab {

struct Difference {
  Interval interval;
  double p_value = NAN;
  double p_adjusted = NAN;
};

// How far the units of two cells could be paired.
enum class Pairing : uint8_t {
  kPaired,          // One cell has every prompt that the other has.
  kPartly,          // They share some prompts, and each has others.
  kNoSharedPrompt,  // Each has prompts, but they share none.
  kUnlikeUnits,     // One's units are the repeats of its only prompt, and the other's are prompts.
};

// hit_at_K of a cell against its baseline's at another K, where the two cost about the same.
struct EqualCost {
  size_t k;
  size_t baseline_k;
  double rows;
  double baseline_rows;
  Difference difference{};
};

struct Comparison {
  size_t cell;
  size_t baseline;
  std::vector<Difference> metrics{};
  Pairing pairing = Pairing::kPaired;
  std::optional<EqualCost> equal_cost{};
};

struct Summary {
  std::vector<Metric> metrics;
  std::vector<std::vector<Interval>> means;  // [cell][metric]
  std::vector<Comparison> comparisons;
  bool over_repeats = true;  // Whether no cell has several prompts.
  size_t units = 0;          // The most prompts, or repeats, in any cell.

  // The index of the metric of this name, if there is one.
  [[nodiscard]] std::optional<size_t> Find(std::string_view name) const;
};

// Which cells are compared with which, by cell and then by baseline. Warns of those that have no
// baseline. Implemented in baselines.cc.
std::vector<Comparison> PairCells(const Design& design, const AnalysisOptions& options);

// Writes summary.csv, comparisons.csv and, if some costs are about equal, equal_cost.csv.
Summary Summarize(const fs::path& folder, const Design& design, const Measured& measured,
                  const TaskPlan& plan, const AnalysisOptions& options, int threads);

}  // namespace decodelab
