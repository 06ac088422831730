#include "decodelab/results/compare/compare.h"

#include <algorithm>

#include "decodelab/base/strings.h"
#include "decodelab/base/system/interrupts.h"
#include "decodelab/base/system/thread_pool.h"

namespace decodelab {
namespace {

// A test flips signs often enough for the comparisons that it was told of. In a larger family, a
// small p needs more flips to stay clear after Holm's adjustment.
bool NeedsMoreFlips(double p_value, size_t comparisons, size_t family) {
  constexpr size_t kSmallFamily = 50;  // The fewest flips serve a family of this size.
  return family > std::max(kSmallFamily, comparisons) && p_value < kSignificanceLevel / 10;
}

using IndexPairs = std::vector<std::pair<size_t, size_t>>;

// The values of metric `m` in these units. Those of a rate are linearised, so that their mean is
// the ratio of the totals.
std::vector<double> ValuesOfUnits(const CellValues& cell, size_t m, std::span<const size_t> units) {
  std::vector<double> values;
  std::vector<double> denominators;
  for (const size_t unit : units) {
    values.push_back(cell.values[m][unit]);
    if (!cell.denominators[m].empty()) denominators.push_back(cell.denominators[m][unit]);
  }
  return denominators.empty() ? values : LinearizeRatio(values, denominators);
}

bool IsInfinite(const MetricSpec& metric, std::span<const double> values) {
  return metric.may_be_infinite && std::ranges::count(values, INFINITY) > 0;
}

Interval CellMean(const CellValues& cell, const CellTask& task, const MetricSpec& metric,
                  size_t m) {
  std::vector<size_t> units;
  for (size_t unit = 0; unit < cell.values[m].size(); ++unit) {
    if (!std::isnan(cell.values[m][unit])) units.push_back(unit);
  }
  if (IsInfinite(metric, cell.values[m])) return {.mean = INFINITY, .n = units.size()};
  const std::vector<double> values = ValuesOfUnits(cell, m, units);
  // A set that cannot hold a sequence twice has no duplicates on any other prompt either.
  const bool is_certain = metric.decided_by == DecidedBy::kRepetition && !task.can_repeat();
  Interval interval = metric.is_share && !is_certain ? BoundedInterval(values, 0, 1)
                                                     : MeanInterval(values, kResamplingSeed);
  if (metric.log_scale) {
    interval.mean = std::exp(interval.mean);
    interval.low = std::exp(interval.low);
    interval.high = std::exp(interval.high);
  }
  // A metric's range is that of sets with samples. An empty set counts as 0, which may be below it.
  double least = metric.range.min;
  if (cell.empty_sets > 0 && metric.takes_empty_sets) least = std::min(least, 0.0);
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

// How far one draw can move the value of a prompt that has this many `sets`, as a part of that
// draw's own value.
double WeightOfOneDraw(const MetricSpec& metric, const CellTask& cell, double sets) {
  if (cell.sampling == Sampling::kRanked) return 1;  // Each repeat of a search is the same.
  const auto size = static_cast<double>(cell.size);
  if (metric.draws == Draws::kEachSample) return 1 / (size * sets);
  const bool over_subsets =
      metric.draws == Draws::kSubsetsOfK ||
      (metric.draws == Draws::kSubsetsIfIndependent && cell.sampling == Sampling::kIndependent);
  // Each draw is in K / size of the subsets of K.
  return (over_subsets ? std::min(1.0, static_cast<double>(metric.k) / size) : 1) / sets;
}

// One metric in one cell, as a side of a comparison.
struct Arm {
  const CellValues& cell;
  size_t m;
  double weight_of_draw;
  double skew;

  [[nodiscard]] const std::vector<double>& values() const { return cell.values[m]; }
};

Arm ArmOf(size_t c, size_t m, const Measured& measured, const TaskPlan& plan) {
  const CellValues& cell = measured.cells[c];
  const double sets = static_cast<double>(cell.sets) / static_cast<double>(cell.units());
  return {cell, m, WeightOfOneDraw(measured.metrics[m], plan.cells[c], sets), cell.skews[m].size()};
}

Difference TestDifferences(const Arm& own, const Arm& baseline, const IndexPairs& units,
                           const MetricSpec& metric, size_t comparisons) {
  if (IsInfinite(metric, own.values()) || IsInfinite(metric, baseline.values())) return {};
  std::vector<size_t> own_units;
  std::vector<size_t> baseline_units;
  for (const auto& [i, j] : units) {
    if (std::isnan(own.values()[i]) || std::isnan(baseline.values()[j])) continue;
    own_units.push_back(i);
    baseline_units.push_back(j);
  }
  if (own_units.empty()) return {};
  const std::vector<double> own_values = ValuesOfUnits(own.cell, own.m, own_units);
  const std::vector<double> baseline_values =
      ValuesOfUnits(baseline.cell, baseline.m, baseline_units);

  const auto [light, heavy] = std::minmax(own.weight_of_draw, baseline.weight_of_draw);
  // Between cells of one size the skew of the draws cancels, so only the gap in weight counts.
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

// `summary` must have its means by now.
void TestComparison(Comparison& comparison, const Measured& measured, const TaskPlan& plan,
                    const Summary& summary, size_t family, ThreadPool& thread_pool) {
  const CellValues& cell = measured.cells[comparison.cell];
  const CellValues& baseline = measured.cells[comparison.baseline];
  IndexPairs units;
  std::tie(comparison.pairing, units) = PairUnits(cell, baseline);
  const auto test = [&](size_t m, size_t baseline_m) {
    const auto test_among = [&](size_t comparisons) {
      return TestDifferences(ArmOf(comparison.cell, m, measured, plan),
                             ArmOf(comparison.baseline, baseline_m, measured, plan), units,
                             measured.metrics[m], comparisons);
    };
    Difference difference = test_among(summary.comparisons.size());
    difference.p_in_family = difference.p_value;
    if (NeedsMoreFlips(difference.p_value, summary.comparisons.size(), family)) {
      difference.p_in_family = test_among(family).p_value;
    }
    return difference;
  };
  comparison.metrics.resize(measured.metrics.size());
  thread_pool.For(measured.metrics.size(), [&](size_t m) {
    ThrowIfInterrupted();
    comparison.metrics[m] = test(m, m);
    comparison.metrics[m].is_fair = IsFair(comparison, measured.metrics[m], plan);
  });

  for (const std::string_view cost : kKindsOfCost) {
    std::optional<EqualCost> match = MatchCosts(cost, plan.ks, summary, comparison);
    if (!match) continue;
    match->difference = test(match->own.hits, match->baseline.hits);
    if (match->difference.interval.n > 0) comparison.equal_costs.push_back(*match);
  }
}

// Holm's adjustment, over those of `family` that have values.
void AdjustFamily(std::vector<Difference*> family) {
  std::erase_if(family, [](const Difference* each) { return each->interval.n == 0; });
  std::vector<double> p_values;
  for (const Difference* difference : family) p_values.push_back(difference->p_in_family);
  const std::vector<double> adjusted = Holm(p_values);
  for (size_t i = 0; i < family.size(); ++i) family[i]->p_adjusted = adjusted[i];
}

// Adds a metric that has a figure for each cell but none for each prompt, and so no comparisons.
void AddUnpaired(const MetricSpec& metric, std::vector<Interval> means, Summary& summary) {
  summary.metrics.push_back(metric);
  means.resize(summary.means.size());
  for (size_t c = 0; c < means.size(); ++c) summary.means[c].push_back(means[c]);
  for (Comparison& comparison : summary.comparisons) comparison.metrics.emplace_back();
}

std::vector<Interval> ValuesOfCells(const MetricSpec& metric, const Measured& measured) {
  std::vector<Interval> values(measured.cells.size());
  for (size_t c = 0; c < values.size(); ++c) {
    const CellValues& cell = measured.cells[c];
    const auto value = cell.of_cell.find(metric.name);
    if (value != cell.of_cell.end()) values[c] = {.mean = value->second, .n = cell.prompts()};
  }
  return values;
}

}  // namespace

// The smallest p-value that n pairs can give is 2 / 2^n.
bool CanBeClear(size_t pairs, size_t comparisons) {
  const double least_p = std::ldexp(2.0, -static_cast<int>(std::min<size_t>(pairs, 100)));
  return Difference{.p_adjusted = least_p * static_cast<double>(comparisons)}.is_clear();
}

std::optional<size_t> Summary::Find(std::string_view name) const {
  const auto found = std::ranges::find(metrics, name, &MetricSpec::name);
  if (found == metrics.end()) return std::nullopt;
  return found - metrics.begin();
}

std::optional<size_t> Summary::Find(Role role, size_t k) const {
  for (size_t m = 0; m < metrics.size(); ++m) {
    if (metrics[m].role == role && metrics[m].k == k) return m;
  }
  return std::nullopt;
}

std::optional<size_t> Summary::FindIn(size_t cell, const MetricSpec& metric, size_t k) const {
  for (size_t m = 0; m < metrics.size(); ++m) {
    const bool is_it = metric.is_family() ? metrics[m].family == metric.name && metrics[m].k == k
                                          : metrics[m].name == metric.name;
    if (is_it && means[cell][m].n > 0) return m;
  }
  return std::nullopt;
}

bool Summary::DiffersClearly(size_t cell, size_t m) const {
  const auto own = std::ranges::equal_range(comparisons, cell, {}, &Comparison::cell);
  const auto is_clear = [&](const Comparison& each) { return each.metrics[m].is_clear(); };
  return !own.empty() && std::ranges::all_of(own, is_clear);
}

std::vector<size_t> Summary::InfiniteCells(const MetricSpec& metric) const {
  std::vector<size_t> cells;
  const std::optional<size_t> m = Find(metric.name);
  for (size_t c = 0; m && metric.may_be_infinite && c < means.size(); ++c) {
    if (std::isinf(means[c][*m].mean)) cells.push_back(c);
  }
  return cells;
}

std::string Summary::CountUnits() const { return Count(units, over_repeats ? "repeat" : "prompt"); }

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

Summary Summarize(const Design& design, const Measured& measured, const TaskPlan& plan,
                  const AnalysisOptions& options, std::vector<Comparison> comparisons,
                  size_t family, const fs::path* folder, int threads) {
  const size_t metrics = measured.metrics.size();
  Summary summary;
  summary.metrics = measured.metrics;
  summary.means.assign(design.cells.size(), std::vector<Interval>(metrics));
  summary.comparisons = std::move(comparisons);
  for (const CellValues& cell : measured.cells) {
    if (cell.prompts() > 1) summary.over_repeats = false;
    summary.units = std::max(summary.units, cell.units());
  }

  ThreadPool thread_pool(threads);
  thread_pool.Run(1, [&](int /*worker*/) {
    thread_pool.For(design.cells.size() * metrics, [&](size_t i) {
      ThrowIfInterrupted();
      const size_t c = i / metrics;
      const size_t m = i % metrics;
      summary.means[c][m] = CellMean(measured.cells[c], plan.cells[c], measured.metrics[m], m);
    });
    thread_pool.For(summary.comparisons.size(), [&](size_t i) {
      TestComparison(summary.comparisons[i], measured, plan, summary, family, thread_pool);
    });
  });

  std::optional<Worths> worths = MeasureEfficiency(folder, design, measured, plan, threads);
  if (worths) summary.worths = worths->by_row;
  for (const std::string& name : options.task.show) {
    const MetricSpec* metric = plan.Find(name);
    if (!worths || metric == nullptr || metric->worth_of.empty()) continue;
    AddUnpaired(*metric, worths->by_quantity[metric->worth_of], summary);
  }
  for (const MetricSpec& metric : plan.metrics) {
    if (metric.of_cell) AddUnpaired(metric, ValuesOfCells(metric, measured), summary);
  }
  return summary;
}

}  // namespace decodelab
