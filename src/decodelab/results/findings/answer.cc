#include "decodelab/results/findings/answer.h"

#include <algorithm>
#include <optional>

#include "decodelab/results/findings/interval_text.h"

namespace decodelab {
namespace {

// The metric at its lowest and at its highest, with each cell at its own K. Empty if that would
// tell nothing, or would set the diversity of one strategy's set against a smaller one of
// another's.
std::optional<Verdict> DescribeRangeOfMeans(const ShownMetric& metric, const AnswerSource& source) {
  const auto& [design, plan, summary, shown, naming] = source;
  struct CellMean {
    size_t cell;
    size_t metric;
    Interval interval;
  };
  std::vector<CellMean> means;
  for (size_t c = 0; c < design.cells.size(); ++c) {
    const std::optional<size_t> m = summary.Find(metric.NameAt(shown.ks[c]));
    if (m && summary.means[c][*m].n > 0) means.push_back({c, *m, summary.means[c][*m]});
  }
  const auto [lowest, highest] =
      std::ranges::minmax(means, {}, [](const CellMean& each) { return each.interval.mean; });
  const Cell& low_cell = design.cells[lowest.cell];
  const Cell& high_cell = design.cells[highest.cell];
  const bool has_no_duplicates = metric.name == "duplicate_rate" && highest.interval.mean == 0;
  const bool is_fair = naming.OfStrategy(low_cell) == naming.OfStrategy(high_cell) ||
                       IsFair({lowest.cell, highest.cell}, summary.metrics[lowest.metric], plan);
  if (!is_fair || (has_no_duplicates && shown.metrics.size() > 1)) return std::nullopt;

  const std::string name =
      lowest.metric == highest.metric ? summary.metrics[lowest.metric].name : metric.NameAt("K");
  const std::string subject = AsSentence(naming.OfMetric(name), naming);
  const std::string low = ShowInterval(lowest.interval);
  const std::string high = ShowInterval(highest.interval);
  if (low != high) {
    return Verdict{name, fmt::format("{} goes from {}, for {}, to {}, for {}.", subject, low,
                                     naming.OfCell(low_cell), high, naming.OfCell(high_cell))};
  }
  const std::string whose = means.size() == 1 ? naming.OfCell(low_cell) : "every cell that has it";
  return Verdict{name, fmt::format("{} is {}, for {}.", subject, low, whose)};
}

// The first group's first finding. Then the largest clear finding of another group; or if the first
// is a clear one about hits, the same at equal cost.
std::vector<Verdict> AnswerFromGaps(std::span<const GroupGaps> groups, const Naming& naming) {
  const GroupGaps& first = groups[0];
  const auto size = [](const GroupGaps& each) { return LargestClearGap(each.gaps[0]); };
  std::vector<Verdict> answer{JudgeGaps(first.gaps[0], *first.group, naming)};
  const std::span<const GroupGaps> others = groups.subspan(1);
  const auto largest = std::ranges::max_element(others, {}, size);
  const bool another_is_clear = largest != others.end() && size(*largest) > 0;

  const auto at_equal_cost =
      std::ranges::find_if(first.gaps, [](const Gaps& gaps) { return !gaps.matched.empty(); });
  const bool has_cost =
      KindOfMetric(first.gaps[0].metric) == "hit" && at_equal_cost != first.gaps.end();
  size_t untold = others.size();
  if (has_cost && (size(first) > 0 || !another_is_clear)) {
    answer.push_back(JudgeGaps(*at_equal_cost, *first.group, naming));
  } else if (!others.empty()) {
    answer.push_back(JudgeGaps(largest->gaps[0], *largest->group, naming));
    --untold;
  }
  if (untold > 0) answer.back().detail += fmt::format(" The findings compare {} more.", untold);
  return answer;
}

}  // namespace

std::vector<Verdict> ChooseAnswer(const AnswerSource& source, std::span<const GroupGaps> groups,
                                  const std::set<std::string>& foregone) {
  const Shown& shown = source.shown;
  // A finding at equal cost cannot stand alone.
  std::vector<GroupGaps> leading(groups.begin(), groups.end());
  std::erase_if(leading, [](const GroupGaps& each) { return !each.gaps[0].matched.empty(); });
  if (!leading.empty()) {
    // The first metric of `show` may be one that is not compared.
    const ShownMetric& wanted = shown.metrics[0];
    const std::string& told = leading[0].gaps[0].metric;
    const bool is_told = wanted.is_kind ? KindOfMetric(told) == wanted.name : told == wanted.name;
    if (shown.asked_for && !is_told) {
      if (std::optional<Verdict> range = DescribeRangeOfMeans(wanted, source)) return {*range};
    }
    return AnswerFromGaps(leading, source.naming);
  }
  for (const ShownMetric& metric : shown.metrics) {
    if (foregone.contains(metric.name)) continue;
    if (std::optional<Verdict> range = DescribeRangeOfMeans(metric, source)) return {*range};
  }
  return {};
}

}  // namespace decodelab
