#include "decodelab/results/compare/equal_cost.h"

#include <algorithm>
#include <cmath>
#include <ranges>

#include "decodelab/results/measure/table_writer.h"

namespace decodelab {
namespace {

// Two costs are about equal if the larger is no more than this times the smaller.
constexpr double kMostCostRatio = 1.25;

}  // namespace

std::vector<GainAndCost> FindGainsAndCosts(const Summary& summary, std::span<const size_t> ks) {
  std::vector<GainAndCost> points;
  for (const size_t k : ks) {
    const std::optional<size_t> hit = summary.Find(NameAtK("hit", k));
    const std::optional<size_t> rows = summary.Find(NameAtK("rows", k));
    const std::optional<size_t> tokens = summary.Find(NameAtK("tokens", k));
    if (hit && rows && tokens) points.push_back({k, *hit, *rows, *tokens});
  }
  return points;
}

std::optional<std::pair<GainAndCost, GainAndCost>> MatchCosts(std::string_view cost,
                                                              std::span<const GainAndCost> points,
                                                              const Summary& summary,
                                                              const Comparison& comparison) {
  // NaN where the cell lacks the point.
  const auto cost_of = [&](size_t cell, const GainAndCost& point) {
    const std::vector<Interval>& means = summary.means[cell];
    const size_t metric = cost == "rows" ? point.rows : point.tokens;
    return means[point.hit].n > 0 ? means[metric].mean : NAN;
  };
  // How many times the larger of two costs is the smaller.
  const auto ratio = [&](const GainAndCost& own, const GainAndCost& other) -> double {
    const double a = cost_of(comparison.cell, own);
    const double b = cost_of(comparison.baseline, other);
    if (std::isnan(a) || std::isnan(b)) return INFINITY;
    return a == b ? 1 : std::max(a, b) / std::min(a, b);
  };
  // Of several points that cost the same, the one with the largest K is the nearest.
  const auto nearest = [&](const auto& distance) -> const GainAndCost& {
    return *std::ranges::min_element(points | std::views::reverse, {}, distance);
  };
  for (const GainAndCost& own : points | std::views::reverse) {
    const GainAndCost& other = nearest([&](const GainAndCost& each) { return ratio(own, each); });
    const GainAndCost& back = nearest([&](const GainAndCost& each) { return ratio(each, other); });
    const bool are_single = own.k == 1 && other.k == 1;
    if (back.k == own.k && ratio(own, other) <= kMostCostRatio && !are_single) {
      return std::pair(own, other);
    }
  }
  return std::nullopt;
}

void WriteEqualCosts(const fs::path& path, const Design& design, const Summary& summary) {
  const auto has_one = [](const Comparison& each) { return !each.equal_costs.empty(); };
  if (std::ranges::none_of(summary.comparisons, has_one)) return;
  TableWriter table(
      path, design,
      {"baseline", "matched", "k", "baseline_k", "rows", "baseline_rows", "tokens",
       "baseline_tokens", "difference", "ci_low", "ci_high", "p_value", "p_adjusted", "n"});
  for (const Comparison& comparison : summary.comparisons) {
    for (const auto& [matched, own, baseline, difference] : comparison.equal_costs) {
      const Interval& interval = difference.interval;
      table.Row(comparison.cell,
                {CsvField(design.cells[comparison.baseline].label), matched, std::to_string(own.k),
                 std::to_string(baseline.k), CsvNumber(own.rows), CsvNumber(baseline.rows),
                 CsvNumber(own.tokens), CsvNumber(baseline.tokens), CsvNumber(interval.mean),
                 CsvNumber(interval.low), CsvNumber(interval.high), CsvNumber(difference.p_value),
                 CsvNumber(difference.p_adjusted), std::to_string(interval.n)});
    }
  }
  table.Commit();
}

}  // namespace decodelab
