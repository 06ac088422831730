#include "decodelab/tables/findings.h"

#include <fmt/ranges.h>

#include <algorithm>
#include <set>

#include "decodelab/base/json.h"
#include "decodelab/base/strings.h"
#include "decodelab/base/values.h"
#include "decodelab/tables/summary_table.h"
#include "decodelab/tables/target_messages.h"

namespace decodelab {
namespace {

constexpr double kSignificanceLevel = 0.05;
constexpr size_t kMostGroups = 12;
constexpr size_t kMostValuesListed = 6;

struct ComparisonGroup {
  std::string heading;
  std::span<const std::string> varying;  // The settings in which the run's cells differ.
  std::vector<const Comparison*> comparisons{};
};

// One metric's difference in one comparison.
struct Gap {
  const Cell* cell;
  Difference difference;

  [[nodiscard]] double mean() const { return difference.interval.mean; }
  [[nodiscard]] bool clear() const { return difference.p_adjusted < kSignificanceLevel; }
};

// The values of a setting at which no gap is clear.
Strings ValuesWithoutClearGap(const std::string& name, const std::vector<Gap>& gaps) {
  std::map<Value, bool> any_clear;
  for (const Gap& gap : gaps) {
    const Settings& columns = gap.cell->columns;
    if (name == option::kSamples.name && columns.Has(option::kBeamWidth.name)) continue;
    if (const Value* value = columns.Find(name)) any_clear[*value] |= gap.clear();
  }
  Strings values;
  for (const auto& [value, clear] : any_clear) {
    if (!clear) values.push_back(Abbreviate(ShowValue(value)));
  }
  if (values.size() > kMostValuesListed) return {values[0], values[1], "...", values.back()};
  return values;
}

// A sentence that starts with a space, or nothing.
std::string WhereNoGapIsClear(std::span<const std::string> varying, const std::vector<Gap>& gaps) {
  Strings places;
  for (const std::string& name : varying) {
    const Strings values = ValuesWithoutClearGap(name, gaps);
    if (!values.empty()) places.push_back(fmt::format("{} {}", name, fmt::join(values, ", ")));
  }
  if (places.empty()) return "";
  return fmt::format(" No clear difference at {}.", fmt::join(places, ", or at "));
}

// Such as "lower in 3 of 8 and higher in 1 of 8".
std::string DescribeDirections(const std::vector<Gap>& gaps) {
  size_t lower = 0;
  size_t higher = 0;
  for (const Gap& gap : gaps) {
    if (gap.clear() && gap.mean() < 0) ++lower;
    if (gap.clear() && gap.mean() > 0) ++higher;
  }
  if (gaps.size() == 1) return lower > 0 ? "lower" : "higher";
  Strings parts;
  if (lower > 0) parts.push_back(fmt::format("lower in {} of {}", lower, gaps.size()));
  if (higher > 0) parts.push_back(fmt::format("higher in {} of {}", higher, gaps.size()));
  return fmt::format("{}", fmt::join(parts, " and "));
}

std::string DescribeSize(const Gap& gap, size_t gaps, size_t comparisons) {
  const Interval& interval = gap.difference.interval;
  // Differences that cancel leave only the rounding of their sum.
  const bool cancels = std::abs(interval.mean) < 1e-12 * (interval.high - interval.low);
  std::string size = fmt::format("{:+.3g}", cancels ? 0 : interval.mean);
  if (!std::isnan(interval.low)) {
    size += fmt::format(" [{:.3g}, {:.3g}]", interval.low, interval.high);
  }
  if (gaps > 1) return fmt::format("the largest gap is {}, in {}", size, gap.cell->label);
  if (comparisons > 1) return fmt::format("the only gap is {}, in {}", size, gap.cell->label);
  return "the gap is " + size;
}

std::string DescribeGaps(const std::string& metric, const std::vector<Gap>& gaps,
                         const ComparisonGroup& group) {
  // The largest of the clear gaps, or of all if none is clear.
  const Gap& largest = *std::ranges::max_element(
      gaps, {}, [](const Gap& gap) { return std::pair(gap.clear(), std::abs(gap.mean())); });
  if (largest.mean() == 0) return metric + " is the same.";
  const std::string size = DescribeSize(largest, gaps.size(), group.comparisons.size());
  if (!largest.clear()) return fmt::format("{} shows no clear difference; {}.", metric, size);
  return fmt::format("{} is {}; {} (adjusted p = {:.2g}).{}", metric, DescribeDirections(gaps),
                     size, largest.difference.p_adjusted, WhereNoGapIsClear(group.varying, gaps));
}

// A kind of metric is compared at the largest K that both cells of a comparison have.
std::optional<Finding> DescribeMetric(const ShownMetric& metric, const ComparisonGroup& group,
                                      const Design& design, const Summary& summary,
                                      const Shown& shown) {
  std::vector<Gap> gaps;
  std::set<std::string> names;
  for (const Comparison* comparison : group.comparisons) {
    const size_t k = std::min(shown.ks[comparison->cell], shown.ks[comparison->baseline]);
    if (metric.is_kind && metric.name == "vote" && k == 1) continue;  // It is the accuracy.
    const std::optional<size_t> m = summary.Find(metric.NameAt(k));
    if (!m || comparison->metrics[*m].interval.n == 0) continue;
    gaps.push_back({&design.cells[comparison->cell], comparison->metrics[*m]});
    names.insert(metric.NameAt(k));
  }
  if (gaps.empty()) return std::nullopt;
  const std::string name = names.size() == 1 ? *names.begin() : metric.NameAt("K");
  return Finding{name, DescribeGaps(Printable(name), gaps, group)};
}

std::string CountSamples(size_t k, const Cell& cell) {
  return (cell.stops_early ? "up to " : "") + Count(k, "sample");
}

std::optional<Finding> DescribeEqualCosts(const ComparisonGroup& group, const Design& design) {
  std::vector<Gap> gaps;
  std::string matched;
  for (const Comparison* comparison : group.comparisons) {
    if (!comparison->equal_cost) continue;
    const auto& [k, baseline_k, rows, baseline_rows, difference] = *comparison->equal_cost;
    const Cell& cell = design.cells[comparison->cell];
    gaps.push_back({&cell, difference});
    matched =
        fmt::format("({} in {:.1f} rows, against {} in {:.1f})", CountSamples(k, cell), rows,
                    CountSamples(baseline_k, design.cells[comparison->baseline]), baseline_rows);
  }
  if (gaps.empty()) return std::nullopt;
  if (gaps.size() > 1) matched = "(see equal_cost.csv)";
  const std::string subject = fmt::format("At about equal rows {}, hit_at_K", matched);
  return Finding{"hit_at_K", DescribeGaps(subject, gaps, group)};
}

FindingGroup DescribeGroup(const ComparisonGroup& group, const Design& design,
                           const Summary& summary, const Shown& shown) {
  FindingGroup described{fmt::format("{}, in {}", Printable(group.heading),
                                     Count(group.comparisons.size(), "paired comparison"))};
  const auto add = [&](std::optional<Finding> finding) {
    if (finding) described.findings.push_back(std::move(*finding));
  };
  bool shows_hits = false;
  for (const ShownMetric& metric : shown.metrics) {
    add(DescribeMetric(metric, group, design, summary, shown));
    shows_hits = shows_hits || KindOfMetric(metric.NameAt("K")) == "hit";
  }
  if (shows_hits) add(DescribeEqualCosts(group, design));
  return described;
}

// Another engine's texts have no strategy.
std::string StrategyOrLabel(const Cell& cell) {
  if (cell.columns.Has(option::kStrategy.name)) return cell.columns.Get(option::kStrategy);
  return cell.label;
}

std::string GroupHeading(const Cell& cell, const Cell& baseline, bool only_baseline) {
  const std::string name = StrategyOrLabel(cell);
  if (name == StrategyOrLabel(baseline)) {
    return fmt::format("Other {} cells against {}", name,
                       only_baseline ? baseline.label : "their baselines");
  }
  return fmt::format("{} against {}", name,
                     only_baseline ? baseline.label : StrategyOrLabel(baseline));
}

// The comparisons that have pairs, grouped by heading in the order in which each first occurs.
std::vector<ComparisonGroup> GroupComparisons(const Design& design, const Strings& varying,
                                              const std::vector<Comparison>& comparisons) {
  const bool only_baseline = std::ranges::all_of(comparisons, [&](const Comparison& comparison) {
    return comparison.baseline == comparisons[0].baseline;
  });
  std::vector<ComparisonGroup> groups;
  std::unordered_map<std::string, size_t> by_heading;
  for (const Comparison& comparison : comparisons) {
    if (comparison.pairing != Pairing::kPaired && comparison.pairing != Pairing::kPartly) continue;
    const std::string heading = GroupHeading(design.cells[comparison.cell],
                                             design.cells[comparison.baseline], only_baseline);
    const auto [entry, is_new] = by_heading.try_emplace(heading, groups.size());
    if (is_new) groups.push_back({heading, varying});
    groups[entry->second].comparisons.push_back(&comparison);
  }
  return groups;
}

Strings NotesOn(const std::vector<ComparisonGroup>& groups, const Summary& summary) {
  if (summary.comparisons.empty()) return {"No cell has a baseline to be compared with."};
  if (groups.empty()) return {"No cell could be paired with its baseline."};
  Strings notes;
  if (groups.size() > kMostGroups) {
    notes.emplace_back("The other comparisons are in comparisons.csv.");
  }
  notes.emplace_back(
      "A difference is clear if its Holm-adjusted p is below 0.05; brackets hold 95% intervals.");

  // The smallest p-value that n pairs can give is 2 / 2^n.
  const int pairs = static_cast<int>(std::min<size_t>(summary.units, 100));
  size_t tests = 0;
  for (const ComparisonGroup& group : groups) tests += group.comparisons.size();
  if (std::ldexp(2.0, -pairs) * static_cast<double>(tests) >= kSignificanceLevel) {
    notes.push_back(
        fmt::format("With only {}, no difference can be clear: add more.", CountUnits(summary)));
  }
  return notes;
}

// How many of a run's sets are of one kind, and the first cell that has one.
struct SetTally {
  size_t count = 0;
  size_t all_sets = 0;
  size_t first_cell = 0;
};

SetTally TallySets(const Measured& measured, size_t CellValues::* kind) {
  SetTally tally;
  for (size_t c = 0; c < measured.cells.size(); ++c) {
    if (tally.count == 0) tally.first_cell = c;
    tally.count += measured.cells[c].*kind;
    tally.all_sets += measured.cells[c].sets;
  }
  return tally;
}

void WarnOfEmptySets(const Design& design, const Measured& measured, Strings& warnings) {
  const SetTally empty = TallySets(measured, &CellValues::empty_sets);
  if (empty.count == 0) return;
  const Cell& example = design.cells[empty.first_cell];
  warnings.push_back(fmt::format(
      "the strategy returned nothing for {} of {}, as in '{}'; an empty set counts in the sizes, "
      "mass_covered, hit_rate and model_rows, and is left out of the metrics that need a "
      "sequence{}",
      empty.count, Count(empty.all_sets, "set"), Printable(example.label),
      example.aims_at_target() ? fmt::format(". {}", kCausesOfFailure) : ""));
}

void WarnOfSetsOutOfRows(const Design& design, const Measured& measured, Strings& warnings) {
  const SetTally cut = TallySets(measured, &CellValues::sets_out_of_rows);
  if (cut.count == 0) return;
  warnings.push_back(fmt::format(
      "{} of {} ran out of rows at max_rows. They lack samples and count in failure_rate, so their "
      "cells' figures are not exact. One is in '{}'. {}",
      cut.count, Count(cut.all_sets, "set"), Printable(design.cells[cut.first_cell].label),
      AdviceOnRows(measured.cells[cut.first_cell].first_out_of_rows)));
}

void WarnOfFailedSequences(const Design& design, const Measured& measured, Strings& warnings) {
  const auto often_fails = [](const CellValues& cell) {
    return 10 * cell.failed_sequences > cell.sequences;
  };
  const auto first = std::ranges::find_if(measured.cells, often_fails);
  if (first == measured.cells.end()) return;
  warnings.push_back(fmt::format(
      "in '{}', {} of {} failed, as no allowed token was left. They count as wrong, and metrics "
      "leave them out. {}, or look ahead with strategy: astar",
      Printable(design.cells[first - measured.cells.begin()].label), first->failed_sequences,
      Count(first->sequences, "sequence"), kCausesOfFailure));
}

void WarnOfPairing(const Design& design, const Summary& summary, Strings& warnings) {
  const auto warn = [&](Pairing pairing, std::string_view what) {
    const auto first = std::ranges::find(summary.comparisons, pairing, &Comparison::pairing);
    if (first == summary.comparisons.end()) return;
    const size_t count = std::ranges::count(summary.comparisons, pairing, &Comparison::pairing);
    warnings.push_back(fmt::format("in {}, such as '{}' against '{}', {}",
                                   Count(count, "comparison"),
                                   Printable(design.cells[first->cell].label),
                                   Printable(design.cells[first->baseline].label), what));
  };
  warn(Pairing::kNoSharedPrompt,
       "the cells share no prompt, so there is no paired difference; summary.csv has their means");
  warn(Pairing::kPartly, "the cells share only some of their prompts, and only those are paired");
  warn(Pairing::kUnlikeUnits,
       "one cell has a single prompt and the other has several, so there is no paired difference; "
       "summary.csv has their means");
}

}  // namespace

Findings DescribeFindings(const Design& design, const Measured& measured, const Summary& summary,
                          const Shown& shown) {
  const Strings varying = design.Varying();
  const std::vector<ComparisonGroup> groups =
      GroupComparisons(design, varying, summary.comparisons);
  Findings findings;
  for (size_t g = 0; g < std::min(groups.size(), kMostGroups); ++g) {
    FindingGroup group = DescribeGroup(groups[g], design, summary, shown);
    if (!group.findings.empty()) findings.groups.push_back(std::move(group));
  }
  findings.notes = NotesOn(groups, summary);
  WarnOfEmptySets(design, measured, findings.warnings);
  WarnOfSetsOutOfRows(design, measured, findings.warnings);
  WarnOfFailedSequences(design, measured, findings.warnings);
  WarnOfPairing(design, summary, findings.warnings);
  return findings;
}

std::string FindingsText(const Findings& findings) {
  std::string text;
  for (const FindingGroup& group : findings.groups) {
    text += group.heading + ":\n";
    for (const Finding& finding : group.findings) text += "  " + finding.sentence + '\n';
  }
  for (const std::string& note : findings.notes) text += note + '\n';
  for (const std::string& warning : findings.warnings) text += "Warning: " + warning + ".\n";
  return text;
}

std::string FindingsJson(const Findings& findings) {
  Json groups = Json::array();
  for (const FindingGroup& group : findings.groups) {
    Json items = Json::array();
    for (const Finding& finding : group.findings) {
      items.push_back({{"metric", finding.metric}, {"sentence", finding.sentence}});
    }
    groups.push_back({{"heading", group.heading}, {"findings", items}});
  }
  const Json json{{"groups", groups}, {"notes", findings.notes}, {"warnings", findings.warnings}};
  return DumpJson(json, 1) + '\n';
}

}  // namespace decodelab
