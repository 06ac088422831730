#include "decodelab/results/compare/compare.h"

#include <algorithm>

#include "decodelab/base/strings.h"
#include "decodelab/base/system/interrupts.h"
#include "decodelab/base/system/thread_pool.h"
#include "decodelab/results/compare/equal_cost.h"
#include "decodelab/results/measure/draws.h"
#include "decodelab/results/measure/table_writer.h"

namespace decodelab {
namespace {

using IndexPairs = std::vector<std::pair<size_t, size_t>>;

std::vector<double> WithoutNan(std::vector<double> values) {
  std::erase_if(values, [](double value) { return std::isnan(value); });
  return values;
}

Interval CellMean(const CellValues& cell, const CellTask& task, const Metric& metric, size_t m) {
  const std::vector<double> values = WithoutNan(cell.values[m]);
  // A set that cannot hold a sequence twice has no duplicates on any other prompt either.
  const bool is_certain = metric.name == "duplicate_rate" && !CanRepeat(task);
  Interval interval = metric.is_share && !is_certain ? BoundedInterval(values, 0, 1)
                                                     : MeanInterval(values, kResamplingSeed);
  if (metric.log_scale) {
    interval.mean = std::exp(interval.mean);
    interval.low = std::exp(interval.low);
    interval.high = std::exp(interval.high);
  }
  // A metric's range is that of sets with samples. An empty set may be below it.
  double least = metric.range.min;
  if (cell.empty_sets > 0) least = std::min(least, ValueOnEmptySet(metric, {}).value_or(least));
  interval.low = std::min(std::max(interval.low, least), interval.mean);
  interval.high = std::max(std::min(interval.high, metric.range.max), interval.mean);
  return interval;
}

// The positions in `a` and in `b` of each value that both have, in the order of `a`.
template <class T>
IndexPairs SharedPositions(const std::vector<T>& a, const std::vector<T>& b) {
  std::unordered_map<T, size_t> in_b;
  for (size_t j = 0; j < b.size(); ++j) in_b.emplace(b[j], j);
  IndexPairs shared;
  for (size_t i = 0; i < a.size(); ++i) {
    if (const auto it = in_b.find(a[i]); it != in_b.end()) shared.emplace_back(i, it->second);
  }
  return shared;
}

// Pairs the units that are the same prompt, or the same repeat of the same prompt.
std::pair<Pairing, IndexPairs> PairUnits(const CellValues& a, const CellValues& b) {
  // A cell of an unfinished run may have no prompts. The missing sets have their own warning.
  if (a.prompts() == 0 || b.prompts() == 0) return {Pairing::kPaired, {}};
  const IndexPairs prompts = SharedPositions(a.prompt_hashes, b.prompt_hashes);
  if (prompts.empty()) return {Pairing::kNoSharedPrompt, {}};
  if (a.over_repeats() != b.over_repeats()) return {Pairing::kUnlikeUnits, {}};
  if (a.over_repeats()) {
    return {Pairing::kPaired, SharedPositions(a.first_prompt_repeats, b.first_prompt_repeats)};
  }
  if (prompts.size() < std::min(a.prompts(), b.prompts())) return {Pairing::kPartly, prompts};
  return {Pairing::kPaired, prompts};
}

// One metric in one cell, as a side of a comparison.
struct Arm {
  const std::vector<double>& values;  // [unit]
  double weight_of_draw;
  double skew;
};

Arm ArmOf(size_t c, size_t m, const Measured& measured, const TaskPlan& plan) {
  const CellValues& cell = measured.cells[c];
  const double sets = static_cast<double>(cell.sets) / static_cast<double>(cell.units());
  return {cell.values[m], WeightOfOneDraw(measured.metrics[m], plan.cells[c], sets),
          cell.skews[m].size()};
}

Difference TestDifferences(const Arm& own, const Arm& baseline, const IndexPairs& units,
                           const Metric& metric, size_t comparisons) {
  std::vector<double> own_values;
  std::vector<double> baseline_values;
  for (const auto& [i, j] : units) {
    if (std::isnan(own.values[i]) || std::isnan(baseline.values[j])) continue;
    own_values.push_back(own.values[i]);
    baseline_values.push_back(baseline.values[j]);
  }
  if (own_values.empty()) return {};

  const auto [light, heavy] = std::minmax(own.weight_of_draw, baseline.weight_of_draw);
  // Skewed draws make the differences lopsided only so far as the cells differ in size.
  const double skew = std::max(own.skew, baseline.skew) * (heavy - light);
  auto [interval, p_value] =
      metric.is_share
          ? CompareShares(own_values, baseline_values, heavy, comparisons, kResamplingSeed)
          : CompareMeans(own_values, baseline_values, skew, comparisons, kResamplingSeed);
  if (!metric.log_scale) {
    const double span = metric.range.max - metric.range.min;
    interval.low = std::max(interval.low, -span);
    interval.high = std::min(interval.high, span);
  }
  const auto mean_of = [&](const std::vector<double>& values) {
    const double mean = MomentsOf(values).mean();
    return metric.log_scale ? std::exp(mean) : mean;
  };
  return {.interval = interval,
          .p_value = p_value,
          .own_mean = mean_of(own_values),
          .baseline_mean = mean_of(baseline_values),
          .all_agree = own_values == baseline_values};
}

// Needs the means of `summary`.
void TestComparison(Comparison& comparison, const Measured& measured, const TaskPlan& plan,
                    const Summary& summary, std::span<const GainAndCost> points,
                    ThreadPool& thread_pool) {
  const CellValues& cell = measured.cells[comparison.cell];
  const CellValues& baseline = measured.cells[comparison.baseline];
  IndexPairs units;
  std::tie(comparison.pairing, units) = PairUnits(cell, baseline);
  const auto test = [&](size_t m, size_t baseline_m) {
    return TestDifferences(ArmOf(comparison.cell, m, measured, plan),
                           ArmOf(comparison.baseline, baseline_m, measured, plan), units,
                           measured.metrics[m], summary.comparisons.size());
  };
  comparison.metrics.resize(measured.metrics.size());
  thread_pool.For(measured.metrics.size(), [&](size_t m) {
    ThrowIfInterrupted();
    comparison.metrics[m] = test(m, m);
  });

  for (const std::string_view cost : kKindsOfCost) {
    const auto match = MatchCosts(cost, points, summary, comparison);
    if (!match) continue;
    const auto& [own, other] = *match;
    const Difference difference = test(own.hit, other.hit);
    if (difference.interval.n == 0) continue;
    comparison.equal_costs.push_back({cost, own.SpendingOf(comparison.cell, summary),
                                      other.SpendingOf(comparison.baseline, summary), difference});
  }
}

// Holm's adjustment, over those of `family` that have values.
void AdjustFamily(std::vector<Difference*> family) {
  std::erase_if(family, [](const Difference* each) { return each->interval.n == 0; });
  std::vector<double> p_values;
  for (const Difference* difference : family) p_values.push_back(difference->p_value);
  const std::vector<double> adjusted = Holm(p_values);
  for (size_t i = 0; i < family.size(); ++i) family[i]->p_adjusted = adjusted[i];
}

// Each metric's differences are a family, and so are those at each kind of equal cost.
void AdjustPValues(Summary& summary) {
  for (size_t m = 0; m < summary.metrics.size(); ++m) {
    std::vector<Difference*> family;
    for (Comparison& comparison : summary.comparisons) family.push_back(&comparison.metrics[m]);
    AdjustFamily(family);
  }
  std::map<std::string_view, std::vector<Difference*>> families;
  for (Comparison& comparison : summary.comparisons) {
    for (EqualCost& each : comparison.equal_costs) {
      families[each.matched].push_back(&each.difference);
    }
  }
  for (const auto& [cost, family] : families) AdjustFamily(family);
}

void WriteMeans(const fs::path& path, const Design& design, const Measured& measured,
                const Summary& summary) {
  TableWriter table(path, design, {"metric", "mean", "ci_low", "ci_high", "n"});
  for (size_t c = 0; c < design.cells.size(); ++c) {
    const auto write = [&](const Metric& metric, const Interval& mean) {
      table.Row(c, {CsvField(metric.name), CsvNumber(mean.mean), CsvNumber(mean.low),
                    CsvNumber(mean.high), std::to_string(mean.n)});
    };
    for (size_t m = 0; m < summary.metrics.size(); ++m) {
      if (summary.means[c][m].n > 0) write(summary.metrics[m], summary.means[c][m]);
    }
    const CellValues& cell = measured.cells[c];
    for (size_t m = 0; m < cell.corpus_values.size(); ++m) {
      if (const std::optional<double> value = cell.corpus_values[m]) {
        write(CellMetrics()[m], {.mean = *value, .n = cell.prompts()});
      }
    }
  }
  table.Commit();
}

void WriteComparisons(const fs::path& path, const Design& design, const Summary& summary) {
  TableWriter table(
      path, design,
      {"baseline", "metric", "difference", "ci_low", "ci_high", "p_value", "p_adjusted", "n"});
  for (const Comparison& comparison : summary.comparisons) {
    const std::string baseline = CsvField(design.cells[comparison.baseline].label);
    for (size_t m = 0; m < summary.metrics.size(); ++m) {
      const Difference& difference = comparison.metrics[m];
      const Interval& interval = difference.interval;
      if (interval.n == 0) continue;
      table.Row(comparison.cell,
                {baseline, CsvField(summary.metrics[m].name), CsvNumber(interval.mean),
                 CsvNumber(interval.low), CsvNumber(interval.high), CsvNumber(difference.p_value),
                 CsvNumber(difference.p_adjusted), std::to_string(interval.n)});
    }
  }
  table.Commit();
}

}  // namespace

std::optional<size_t> Summary::Find(std::string_view name) const {
  const auto found = std::ranges::find(metrics, name, &Metric::name);
  if (found == metrics.end()) return std::nullopt;
  return found - metrics.begin();
}

std::string Summary::CountUnits() const { return Count(units, over_repeats ? "repeat" : "prompt"); }

Summary Summarize(const fs::path& folder, const Design& design, const Measured& measured,
                  const TaskPlan& plan, const AnalysisOptions& options,
                  std::span<const UnpairedMetric> unpaired, int threads) {
  const size_t metrics = measured.metrics.size();
  Summary summary;
  summary.metrics = measured.metrics;
  summary.means.assign(design.cells.size(), std::vector<Interval>(metrics));
  summary.comparisons = PairCells(design, options);
  for (const CellValues& cell : measured.cells) {
    if (cell.prompts() > 1) summary.over_repeats = false;
    summary.units = std::max(summary.units, cell.units());
  }

  const std::vector<GainAndCost> points = FindGainsAndCosts(summary, plan.ks);
  ThreadPool thread_pool(threads);
  thread_pool.Run(1, [&](int /*worker*/) {
    thread_pool.For(design.cells.size() * metrics, [&](size_t i) {
      ThrowIfInterrupted();
      const size_t c = i / metrics;
      const size_t m = i % metrics;
      summary.means[c][m] = CellMean(measured.cells[c], plan.cells[c], measured.metrics[m], m);
    });
    thread_pool.For(summary.comparisons.size(), [&](size_t i) {
      TestComparison(summary.comparisons[i], measured, plan, summary, points, thread_pool);
    });
  });
  AdjustPValues(summary);
  for (const auto& [metric, means] : unpaired) {
    summary.metrics.push_back(metric);
    for (size_t c = 0; c < means.size(); ++c) summary.means[c].push_back(means[c]);
    for (Comparison& comparison : summary.comparisons) comparison.metrics.emplace_back();
  }

  WriteMeans(folder / "summary.csv", design, measured, summary);
  WriteComparisons(folder / "comparisons.csv", design, summary);
  WriteEqualCosts(folder / "equal_cost.csv", design, summary);
  return summary;
}

}  // namespace decodelab
