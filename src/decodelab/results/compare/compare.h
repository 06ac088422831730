// Each cell's means with intervals, and its paired differences from the baseline.
#pragma once

#include "decodelab/results/measure/measure.h"

namespace decodelab {

struct Difference {
  Interval interval;
  double p_value = NAN;
  double p_adjusted = NAN;
  // The two cells' means over the units that both have.
  double own_mean = NAN;
  double baseline_mean = NAN;
  bool all_agree = false;  // Whether no pair differs.

  [[nodiscard]] bool is_clear() const { return p_adjusted < kSignificanceLevel; }
};

// How far the units of two cells could be paired.
enum class Pairing : uint8_t {
  kPaired,          // One cell has every prompt that the other has.
  kPartly,          // They share some prompts, and each has others.
  kNoSharedPrompt,  // Each has prompts, but they share none.
  kUnlikeUnits,     // One's units are the repeats of its only prompt, and the other's are prompts.
};

// The K samples of a cell, and their mean costs.
struct Spending {
  size_t k;
  double rows;
  double tokens;
};

// hit_at_K of a cell against its baseline's at another K, where the two cost about the same.
struct EqualCost {
  std::string_view matched;  // "rows" or "tokens".
  Spending own;
  Spending baseline;
  Difference difference{};
};

struct Comparison {
  size_t cell;
  size_t baseline;
  std::vector<Difference> metrics{};
  Pairing pairing = Pairing::kPaired;
  std::vector<EqualCost> equal_costs{};  // At most one for each kind of cost.
};

// A metric that has an interval in each cell, but no value for each prompt, and so no comparisons.
struct UnpairedMetric {
  Metric metric;
  std::vector<Interval> means;  // [cell]
};

struct Summary {
  std::vector<Metric> metrics;
  std::vector<std::vector<Interval>> means;  // [cell][metric]
  std::vector<Comparison> comparisons;
  bool over_repeats = true;  // Whether no cell has several prompts.
  size_t units = 0;          // The most prompts, or repeats, in any cell.

  // The index of the metric of this name, if there is one.
  [[nodiscard]] std::optional<size_t> Find(std::string_view name) const;
  // Such as "30 prompts".
  [[nodiscard]] std::string CountUnits() const;
};

// False if the metric depends on the size of a set, and the two cells differ in size.
// comparisons.csv has such differences, but nothing that is shown claims them.
inline bool IsFair(const Comparison& comparison, const Metric& metric, const TaskPlan& plan) {
  return !metric.depends_on_size ||
         plan.cells[comparison.cell].size == plan.cells[comparison.baseline].size;
}

// Which cells are compared with which, by cell and then by baseline. Warns of those that have no
// baseline. Implemented in baselines.cc.
std::vector<Comparison> PairCells(const Design& design, const AnalysisOptions& options);

// Writes summary.csv, comparisons.csv and, if some costs are about equal, equal_cost.csv.
Summary Summarize(const fs::path& folder, const Design& design, const Measured& measured,
                  const TaskPlan& plan, const AnalysisOptions& options,
                  std::span<const UnpairedMetric> unpaired, int threads);

}  // namespace decodelab
