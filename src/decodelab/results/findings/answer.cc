// The one or two sentences with which the report opens.
#include <algorithm>
#include <optional>

#include "decodelab/results/findings/findings.h"
#include "decodelab/results/findings/interval_text.h"

namespace decodelab {
namespace {

// Describes the metric at its lowest and at its highest, with each cell at its own K. It gives
// nothing if the two cells differ in both strategy and size, and size alone would move the metric.
// Nor does it say that there are no duplicates, if there is another metric to tell of.
std::optional<Verdict> DescribeRangeOfMeans(const MetricSpec& metric,
                                            const FindingsSource& source) {
  const auto& [design, plan, summary, shown, naming] = source;
  struct CellMean {
    size_t cell;
    size_t metric;
    Interval interval;
  };
  std::vector<CellMean> means;
  for (size_t c = 0; c < design.cells.size(); ++c) {
    const std::optional<size_t> m = summary.FindIn(c, metric, shown.ks[c]);
    if (m) means.push_back({c, *m, summary.means[c][*m]});
  }
  const auto [lowest, highest] =
      std::ranges::minmax(means, {}, [](const CellMean& each) { return each.interval.mean; });
  const Cell& low_cell = design.cells[lowest.cell];
  const Cell& high_cell = design.cells[highest.cell];
  const bool has_no_duplicates =
      metric.decided_by == DecidedBy::kRepetition && highest.interval.mean == 0;
  const bool is_fair = naming.OfStrategy(low_cell) == naming.OfStrategy(high_cell) ||
                       IsFair({lowest.cell, highest.cell}, summary.metrics[lowest.metric], plan);
  if (!is_fair || (has_no_duplicates && shown.metrics.size() > 1)) return std::nullopt;

  const MetricSpec& told =
      lowest.metric == highest.metric ? summary.metrics[lowest.metric] : metric;
  const std::string subject = naming.AsSentence(naming.OfMetric(told));
  const std::string low = ShowInterval(lowest.interval);
  const std::string high = ShowInterval(highest.interval);
  if (low != high) {
    return Verdict{told.name, fmt::format("{} goes from {}, for {}, to {}, for {}.", subject, low,
                                          naming.OfCell(low_cell), high, naming.OfCell(high_cell))};
  }
  const std::string whose = means.size() == 1 ? naming.OfCell(low_cell) : "every cell that has it";
  return Verdict{told.name, fmt::format("{} is {}, for {}.", subject, low, whose)};
}

// The answer opens with the first group's first finding. If that is about hits, the same finding at
// equal cost follows, unless only another group has a clear one. Otherwise the largest finding of
// another group follows.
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
      first.gaps[0].metric->role == Role::kHits && at_equal_cost != first.gaps.end();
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

// Says how far the models are apart, and then what that does to the first other metric. If there is
// none, it goes on to a change of another group.
std::vector<Verdict> AnswerFromChanges(const FindingsSource& source,
                                       std::span<const GroupGaps> groups) {
  std::vector<Verdict> answer;
  std::set<ShownAs> told;
  for (const MetricSpec* metric : source.shown.metrics) {
    if (metric->role != Role::kChange || !source.summary.InfiniteCells(*metric).empty()) continue;
    if (answer.size() == 2 || !told.insert(metric->shown.group).second) continue;
    if (std::optional<Verdict> range = DescribeRangeOfMeans(*metric, source)) {
      answer.push_back(*range);
    }
  }
  for (const GroupGaps& each : groups) {
    const auto other = std::ranges::find_if(
        each.gaps, [](const Gaps& gaps) { return gaps.metric->role != Role::kChange; });
    if (other == each.gaps.end() || !other->matched.empty()) continue;
    if (answer.size() == 2) answer.pop_back();
    answer.push_back(JudgeGaps(*other, *each.group, source.naming));
    break;
  }
  return answer;
}

// That duplicates are unchanged says little, since most cells have none. So the next metric opens
// the answer, if there is one.
void SkipUnchangedDuplicates(GroupGaps& group) {
  const Gaps& first = group.gaps[0];
  const auto is_unchanged = [](const Gap& gap) { return gap.difference.all_agree; };
  if (group.gaps.size() > 1 && first.metric->decided_by == DecidedBy::kRepetition &&
      std::ranges::all_of(first.gaps, is_unchanged)) {
    group.gaps.erase(group.gaps.begin());
  }
}

}  // namespace

std::vector<Verdict> ChooseAnswer(const FindingsSource& source, std::span<const GroupGaps> groups,
                                  const std::set<std::string>& foregone) {
  const Shown& shown = source.shown;
  // A sentence about equal cost refers to the one before it, and so cannot open the answer.
  std::vector<GroupGaps> leading(groups.begin(), groups.end());
  if (!shown.asked_for) std::ranges::for_each(leading, SkipUnchangedDuplicates);
  std::erase_if(leading, [](const GroupGaps& each) { return !each.gaps[0].matched.empty(); });
  if (!shown.metrics.empty() && shown.metrics[0]->role == Role::kChange) {
    return AnswerFromChanges(source, leading);
  }
  if (!leading.empty()) {
    // The first metric of `show` may have no comparisons, as a worth has none.
    const MetricSpec& wanted = *shown.metrics[0];
    const MetricSpec& told = *leading[0].gaps[0].metric;
    const bool is_told = wanted.name == told.name || wanted.name == told.family;
    if (shown.asked_for && !is_told) {
      if (std::optional<Verdict> range = DescribeRangeOfMeans(wanted, source)) return {*range};
    }
    return AnswerFromGaps(leading, source.naming);
  }
  for (const MetricSpec* metric : shown.metrics) {
    if (foregone.contains(metric->name)) continue;
    if (std::optional<Verdict> range = DescribeRangeOfMeans(*metric, source)) return {*range};
  }
  return {};
}

}  // namespace decodelab
