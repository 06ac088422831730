#include "decodelab/results/findings/conclude.h"

#include "decodelab/base/system/log.h"
#include "decodelab/base/system/terminal.h"
#include "decodelab/results/compare/efficiency.h"
#include "decodelab/results/findings/caveats.h"
#include "decodelab/results/findings/findings.h"
#include "decodelab/results/findings/summary_table.h"

namespace decodelab {
namespace {

Json DescribeMetric(const std::string& name, const Metric& metric, const TaskPlan& plan,
                    const Naming& naming) {
  const MetricWords words = naming.WordsFor(name);
  return {{"heading", words.heading},
          {"phrase", words.phrase},
          {"depends_on_size", metric.depends_on_size},
          {"log_scale", metric.log_scale},
          {"misleading", IsMisleading(name, plan)}};
}

// analysis/display.py reads this.
Json DescribeDisplay(const TaskPlan& plan, const Summary& summary, const Shown& shown,
                     const Naming& words) {
  Json display = words.ToJson();
  for (const std::vector<Metric>* metrics : {&summary.metrics, &CellMetrics()}) {
    for (const Metric& metric : *metrics) {
      display["metrics"][metric.name] = DescribeMetric(metric.name, metric, plan, words);
      const std::string_view kind = KindOfMetric(metric.name);
      if (kind.empty() || plan.users_metrics.contains(metric.name)) continue;
      display["metrics"][NameAtK(kind, "K")] =
          DescribeMetric(NameAtK(kind, "K"), metric, plan, words);
    }
  }
  display["table"] = Json::array();
  for (const ShownMetric& metric : shown.metrics) display["table"].push_back(metric.NameAt("K"));
  display["units"] = summary.units;
  display["unit"] = summary.over_repeats ? "repeat" : "prompt";
  for (size_t c = 0; c < plan.cells.size(); ++c) {
    display["cells"].push_back({{"size", plan.cells[c].size},
                                {"k", shown.ks[c]},
                                {"only_truncates", plan.cells[c].only_truncates}});
  }
  return display;
}

// The caveats of the tables, and then all that was warned of before them.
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

}  // namespace

Conclusion Conclude(const fs::path& folder, const Design& design, const Measured& measured,
                    const TaskPlan& plan, const AnalysisOptions& options, int threads,
                    const PathNames& paths) {
  const std::vector<UnpairedMetric> worths =
      MeasureEfficiency(folder, design, measured, plan, options.task.show, threads);
  const Summary summary = Summarize(folder, design, measured, plan, options, worths, threads);
  const Shown shown = ChooseShown(summary, plan, options.task.show);

  const Naming words(design, plan, Naming::kWords);
  Findings for_report = DescribeFindings(design, plan, summary, shown, words);
  if (!options.question.empty()) for_report.question = options.question;
  const Naming identifiers(design, plan, Naming::kIdentifiers);
  const Findings for_terminal = DescribeFindings(design, plan, summary, shown, identifiers);
  const Strings caveats = FindCaveats(design, measured, summary, identifiers);
  const Strings caveats_in_words = FindCaveats(design, measured, summary, words);
  WriteFile(folder / "findings.json",
            FindingsJson(for_report, WithEarlierWarnings(caveats_in_words, paths)));
  WriteFile(folder / "findings.txt",
            FindingsText(for_terminal, WithEarlierWarnings(caveats, paths)));

  for (const std::string& caveat : caveats) Warn(caveat);
  const std::string text = FindingsText(for_terminal, caveats);
  std::string printed = SummaryTable(design, plan, summary, shown, identifiers) + '\n';
  if (!text.empty()) printed += Wrap(text) + '\n';
  return {.text = printed,
          .shown = shown.Names(summary),
          .display = DescribeDisplay(plan, summary, shown, words)};
}

}  // namespace decodelab
