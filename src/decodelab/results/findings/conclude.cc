#include "decodelab/results/findings/conclude.h"

#include "decodelab/base/system/log.h"
#include "decodelab/base/system/terminal.h"
#include "decodelab/results/compare/breakdown.h"
#include "decodelab/results/findings/findings.h"
#include "decodelab/results/findings/interval_text.h"

namespace decodelab {
namespace {

Json DescribeMetric(const MetricSpec& metric) {
  return {{"heading", metric.heading},
          {"phrase", metric.phrase},
          {"meaning", metric.summary},
          {"family", metric.is_family() ? "" : metric.family},
          {"k", metric.k},
          {"depends_on_size", metric.depends_on_size},
          {"log_scale", metric.log_scale},
          {"misleading", !metric.misleading.empty()}};
}

Json DescribeUnits(const Summary& summary) {
  return {{"units", summary.units}, {"unit", summary.over_repeats ? "repeat" : "prompt"}};
}

// analysis/display.py reads this.
Json DescribeDisplay(const TaskPlan& plan, const Summary& summary, const Shown& shown,
                     const Naming& words) {
  Json display = words.ToJson();
  for (const MetricSpec& metric : summary.metrics) {
    display["metrics"][metric.name] = DescribeMetric(metric);
    if (const MetricSpec* family = plan.Find(metric.family)) {
      display["metrics"][family->name] = DescribeMetric(*family);
    }
  }
  display["table"] = Json::array();
  for (const MetricSpec* metric : shown.metrics) display["table"].push_back(metric->name);
  display.update(DescribeUnits(summary));
  for (size_t c = 0; c < plan.cells.size(); ++c) {
    display["cells"].push_back({{"size", plan.cells[c].size},
                                {"k", shown.ks[c]},
                                {"only_truncates", plan.cells[c].only_truncates}});
  }
  return display;
}

// The entries of the report's tables, so that Python words no number and judges no difference.
// By metric, "means" has each cell's mean and interval as text, "clear" has the pairs of a cell and
// a baseline that differ clearly, and "marked" has the cells that get a star. "worths" has the text
// of each row of efficiency.csv. Cells are numbered as in the manifest.
Json DescribeEntries(const Summary& summary) {
  const auto describe = [](const Interval& each) {
    return each.n == 0 ? Json() : Json::array({ShowMean(each), ShowEnds(each)});
  };
  Json entries{{"means", Json::object()},
               {"clear", Json::object()},
               {"marked", Json::object()},
               {"worths", Json::array()}};
  for (size_t m = 0; m < summary.metrics.size(); ++m) {
    const std::string& name = summary.metrics[m].name;
    for (size_t c = 0; c < summary.means.size(); ++c) {
      entries["means"][name].push_back(describe(summary.means[c][m]));
      if (summary.DiffersClearly(c, m)) entries["marked"][name].push_back(c);
    }
    for (const Comparison& comparison : summary.comparisons) {
      if (!comparison.metrics[m].is_clear()) continue;
      entries["clear"][name].push_back(Json::array({comparison.cell, comparison.baseline}));
    }
  }
  for (const Interval& worth : summary.worths) entries["worths"].push_back(describe(worth));
  return entries;
}

std::string BreakdownTable(const Breakdown& breakdown, const TaskPlan& plan, const Shown& shown) {
  Shown of_values{.metrics = shown.metrics, .ks = {}};
  for (size_t c = 0; c < breakdown.design.cells.size(); ++c) {
    of_values.ks.push_back(shown.ks[c % shown.ks.size()]);
  }
  const Naming identifiers(breakdown.design, Naming::kIdentifiers);
  return SummaryTable({breakdown.design, plan, breakdown.summary, of_values, identifiers},
                      "summary_by.csv");
}

// Adds all that was warned of before the tables were made.
Strings WithEarlierWarnings(Strings caveats, const PathNames& paths) {
  if (CurrentWarnings() == nullptr) return caveats;
  Warnings earlier;
  for (const std::string& warning : *CurrentWarnings()) {
    std::string text = paths.Shorten(warning);
    if (text.ends_with('.')) text.pop_back();  // The findings add one.
    earlier.insert(std::move(text));
  }
  caveats.insert(caveats.end(), earlier.begin(), earlier.end());
  return caveats;
}

std::string FindingsText(const Json& findings, const Strings& warnings) {
  std::string text;
  for (const Json& group : findings.at("groups")) {
    text += group.at("heading").get<std::string>() + ":\n";
    for (const Json& finding : group.at("findings")) {
      text += "  " + finding.at("sentence").get<std::string>() + '\n';
    }
  }
  for (const Json& note : findings.at("notes")) text += note.get<std::string>() + '\n';
  for (const std::string& warning : warnings) text += "Warning: " + warning + ".\n";
  return text;
}

}  // namespace

Conclusion Conclude(const fs::path& folder, const Design& design, const Measurements& measurements,
                    const TaskPlan& plan, const AnalysisOptions& options, int threads,
                    const PathNames& paths) {
  const Measured& measured = measurements.all;
  const std::vector<Comparison> pairs = PairCells(design, options);
  Summary summary =
      Summarize(design, measured, plan, options, pairs, pairs.size(), &folder, threads);
  AdjustPValues(summary);
  WriteSummary(folder, design, summary);
  std::vector<Breakdown> breakdowns;
  for (size_t f = 0; f < plan.by.size(); ++f) {
    breakdowns.push_back(
        BreakDown(plan.by[f], measurements.groups[f], design, summary, plan, options, threads));
  }
  WriteBreakdowns(folder, design, breakdowns);
  const Shown shown = ChooseShown(summary, plan, options.task.show);

  Json entries = DescribeEntries(summary);
  for (const Breakdown& each : breakdowns) {
    entries["by"][each.field] = DescribeEntries(each.summary);
  }
  WriteFile(folder / "entries.json", DumpJson(entries) + '\n');

  const Naming words(design, Naming::kWords);
  const FindingsSource for_report{design, plan, summary, shown, words};
  Json in_words = DescribeFindings(for_report);
  if (!options.question.empty()) in_words["question"] = options.question;
  in_words["warnings"] = WithEarlierWarnings(FindCaveats(for_report, measured), paths);
  WriteFile(folder / "findings.json", DumpJson(in_words, 1) + '\n');

  const Naming identifiers(design, Naming::kIdentifiers);
  const FindingsSource for_terminal{design, plan, summary, shown, identifiers};
  const Json findings = DescribeFindings(for_terminal);
  const Strings caveats = FindCaveats(for_terminal, measured);
  WriteFile(folder / "findings.txt", FindingsText(findings, WithEarlierWarnings(caveats, paths)));

  for (const std::string& caveat : caveats) Warn(caveat);
  const std::string text = FindingsText(findings, caveats);
  std::string printed = SummaryTable(for_terminal, "summary.csv") + '\n';
  for (const Breakdown& each : breakdowns) printed += BreakdownTable(each, plan, shown) + '\n';
  if (!text.empty()) printed += Wrap(text) + '\n';
  Json display = DescribeDisplay(plan, summary, shown, words);
  for (const Breakdown& each : breakdowns) {
    display["by"][each.field] = DescribeUnits(each.summary);
    display["by"][each.field]["values"] = each.values;
  }
  return {.text = printed, .shown = shown.Names(summary), .display = display};
}

}  // namespace decodelab
