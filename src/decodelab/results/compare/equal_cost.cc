// Comparing strategies for the same cost, rather than for the same number of samples.
#include <algorithm>
#include <cmath>
#include <ranges>

#include "decodelab/results/compare/compare.h"

namespace decodelab {
namespace {

// Two costs are about equal if the larger is no more than this times the smaller.
constexpr double kMostCostRatio = 1.25;

// What the cell spends at each K for which it has hits and costs, the largest K first.
std::vector<Spending> SpendingsOf(size_t cell, std::span<const size_t> ks, const Summary& summary) {
  const std::vector<Interval>& means = summary.means[cell];
  std::vector<Spending> spendings;
  for (const size_t k : ks | std::views::reverse) {
    const std::optional<size_t> hits = summary.Find(Role::kHits, k);
    const std::optional<size_t> rows = summary.Find(Role::kCostInRows, k);
    const std::optional<size_t> tokens = summary.Find(Role::kCostInTokens, k);
    if (!hits || !rows || !tokens || means[*hits].n == 0 || means[*rows].n == 0) continue;
    spendings.push_back({k, *hits, means[*rows].mean, means[*tokens].mean});
  }
  return spendings;
}

}  // namespace

std::optional<EqualCost> MatchCosts(std::string_view cost, std::span<const size_t> ks,
                                    const Summary& summary, const Comparison& comparison) {
  const std::vector<Spending> of_cell = SpendingsOf(comparison.cell, ks, summary);
  const std::vector<Spending> of_baseline = SpendingsOf(comparison.baseline, ks, summary);
  if (of_baseline.empty()) return std::nullopt;
  // How many times the larger of two costs is the smaller.
  const auto ratio = [&](const Spending& a, const Spending& b) {
    const auto [less, more] = std::minmax({a.In(cost), b.In(cost)});
    return less == more ? 1 : more / less;
  };
  // Of several that cost the same, it takes the first, which has the largest K.
  const auto nearest = [&](const std::vector<Spending>& among, const Spending& to) {
    return std::ranges::min(among, {}, [&](const Spending& each) { return ratio(each, to); });
  };
  for (const Spending& own : of_cell) {
    const Spending other = nearest(of_baseline, own);
    const bool are_single = own.k == 1 && other.k == 1;
    if (nearest(of_cell, other).k == own.k && ratio(own, other) <= kMostCostRatio && !are_single) {
      return EqualCost{cost, own, other};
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
