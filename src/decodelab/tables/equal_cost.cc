#include "decodelab/tables/equal_cost.h"

#include <algorithm>

#include "decodelab/prompts/csv.h"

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
  // NaN, and so never about equal to anything, where the cell lacks the point.
  const auto cost_of = [&](size_t cell, const GainAndCost& point) {
    const std::vector<Interval>& means = summary.means[cell];
    const size_t metric = cost == "rows" ? point.rows : point.tokens;
    return means[point.hit].n > 0 ? means[metric].mean : NAN;
  };
  std::optional<std::pair<GainAndCost, GainAndCost>> best;
  std::pair<double, double> best_merit;
  for (const GainAndCost& own : points) {
    for (const GainAndCost& other : points) {
      const double own_cost = cost_of(comparison.cell, own);
      const double other_cost = cost_of(comparison.baseline, other);
      const bool about_equal =
          own_cost <= kMostCostRatio * other_cost && other_cost <= kMostCostRatio * own_cost;
      if (!about_equal || (own.k == 1 && other.k == 1)) continue;
      // The smaller cost is as large as can be, and then the other is as near to it as can be.
      const std::pair merit(std::min(own_cost, other_cost), -std::max(own_cost, other_cost));
      if (best && merit < best_merit) continue;
      best = {own, other};
      best_merit = merit;
    }
  }
  return best;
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
      const auto& [interval, p_value, p_adjusted] = difference;
      table.Row(comparison.cell,
                {CsvField(design.cells[comparison.baseline].label), matched, std::to_string(own.k),
                 std::to_string(baseline.k), CsvNumber(own.rows), CsvNumber(baseline.rows),
                 CsvNumber(own.tokens), CsvNumber(baseline.tokens), CsvNumber(interval.mean),
                 CsvNumber(interval.low), CsvNumber(interval.high), CsvNumber(p_value),
                 CsvNumber(p_adjusted), std::to_string(interval.n)});
    }
  }
  table.Commit();
}

}  // namespace decodelab
