// Each cell's means with intervals, and its paired differences from the baseline.
#pragma once

#include <array>

#include "decodelab/results/measure/measure.h"

namespace decodelab {

struct Difference {
  Interval interval;
  double p_value = NAN;
  double p_adjusted = NAN;
  // What Holm's adjustment starts from. Where `by` makes a large family, it has more digits.
  double p_in_family = NAN;
  // The two cells' means over the units that both have.
  double own_mean = NAN;
  double baseline_mean = NAN;
  bool all_agree = false;  // Whether no pair differs.
  bool is_fair = true;     // As IsFair() says.

  // This is the only rule for whether a difference is clear.
  [[nodiscard]] bool is_clear() const { return is_fair && p_adjusted < kSignificanceLevel; }
};

// Whether that many pairs could make a difference clear, among that many comparisons.
bool CanBeClear(size_t pairs, size_t comparisons);

// How far the units of two cells could be paired.
enum class Pairing : uint8_t {
  kPaired,          // One cell has every prompt that the other has.
  kPartly,          // They share some prompts, and each has others.
  kNoSharedPrompt,  // Each has prompts, but they share none.
  kUnlikeUnits,     // One's units are the repeats of its only prompt, and the other's are prompts.
};

constexpr std::array<std::string_view, 2> kKindsOfCost{"rows", "tokens"};

// The K samples of a cell, and their mean costs.
struct Spending {
  size_t k;
  size_t hits;  // The index in Summary::metrics of their chance of a right answer.
  double rows;
  double tokens;

  [[nodiscard]] double In(std::string_view cost) const { return cost == "rows" ? rows : tokens; }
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

struct Summary {
  std::vector<MetricSpec> metrics;
  std::vector<std::vector<Interval>> means;  // [cell][metric]
  std::vector<Comparison> comparisons;
  std::vector<Interval> worths;  // Of each row of efficiency.csv.
  bool over_repeats = true;      // Whether no cell has several prompts.
  size_t units = 0;              // The most prompts, or repeats, in any cell.

  // The index of the metric of this name, if there is one.
  [[nodiscard]] std::optional<size_t> Find(std::string_view name) const;
  // The index of the metric that plays this role at this K, if there is one.
  [[nodiscard]] std::optional<size_t> Find(Role role, size_t k) const;
  // The index of the metric, or of a family's member at this K, if the cell has a value of it.
  [[nodiscard]] std::optional<size_t> FindIn(size_t cell, const MetricSpec& metric, size_t k) const;
  // Whether the cell has a baseline, and differs clearly in metric `m` from each one that it has.
  [[nodiscard]] bool DiffersClearly(size_t cell, size_t m) const;
  // The cells in which the mean of this metric is infinite.
  [[nodiscard]] std::vector<size_t> InfiniteCells(const MetricSpec& metric) const;
  // Such as "30 prompts".
  [[nodiscard]] std::string CountUnits() const;
};

// False if the metric depends on the size of a set, and the two cells differ in size.
// comparisons.csv has such differences, but nothing that is shown claims them.
inline bool IsFair(const Comparison& comparison, const MetricSpec& metric, const TaskPlan& plan) {
  return !metric.depends_on_size ||
         plan.cells[comparison.cell].size == plan.cells[comparison.baseline].size;
}

// The means, the tests of these comparisons, and the worths. `family` is the number of comparisons
// that will be adjusted together. efficiency.csv goes into `folder`, unless that is null.
Summary Summarize(const Design& design, const Measured& measured, const TaskPlan& plan,
                  const AnalysisOptions& options, std::vector<Comparison> comparisons,
                  size_t family, const fs::path* folder, int threads);
// Holm's adjustment. Each metric's differences are a family, as are those at each kind of cost.
void AdjustPValues(Summary& summary);

// This is in summary_files.cc. It writes summary.csv and comparisons.csv, and equal_cost.csv if
// that has rows.
void WriteSummary(const fs::path& folder, const Design& design, const Summary& summary);

// These are in baselines.cc. The first says which cells are compared with which, by cell and then
// by baseline, and warns of the cells that have no baseline.
std::vector<Comparison> PairCells(const Design& design, const AnalysisOptions& options);
// Whether both cells have one value of the setting, or both lack it.
bool AgreeOn(const std::string& setting, const Cell& a, const Cell& b);
// Whether its strategy is greedy decoding, which no temperature changes.
bool IsGreedy(const Cell& cell);

// These are in equal_cost.cc. The first finds the costliest K of the cell and of its baseline at
// which `cost` is about equal, each being the nearest to the other. It finds nothing if that would
// be one sample of each.
std::optional<EqualCost> MatchCosts(std::string_view cost, std::span<const size_t> ks,
                                    const Summary& summary, const Comparison& comparison);
void WriteEqualCosts(const fs::path& path, const Design& design, const Summary& summary);

// This is in efficiency.cc. It gives nothing unless some cell has independent draws to be compared
// with. It writes efficiency.csv into `folder`, unless that is null.
struct Worths {
  std::vector<Interval> by_row;
  std::map<std::string, std::vector<Interval>> by_quantity;  // For each cell.
};
std::optional<Worths> MeasureEfficiency(const fs::path* folder, const Design& design,
                                        const Measured& measured, const TaskPlan& plan,
                                        int threads);

}  // namespace decodelab
