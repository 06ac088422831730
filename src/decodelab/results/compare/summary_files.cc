// The tables of means and of comparisons: for all prompts, and for each value of `by`.
#include "decodelab/results/compare/breakdown.h"

namespace decodelab {
namespace {

class SummaryFiles {
 public:
  // `columns` come after the settings, in both tables.
  SummaryFiles(const fs::path& folder, const std::string& suffix, const Design& design,
               const Strings& columns)
      : design_(design),
        means_(folder / ("summary" + suffix), design,
               Joined(columns, {"metric", "mean", "ci_low", "ci_high", "n"})),
        comparisons_(folder / ("comparisons" + suffix), design,
                     Joined(columns, {"baseline", "metric", "difference", "ci_low", "ci_high",
                                      "p_value", "p_adjusted", "n"})) {}

  // `summary` has the design's cells once for each entry of `starts`, which are the first fields of
  // their rows.
  void Add(const Summary& summary, const std::vector<Strings>& starts) {
    const size_t cells = design_.cells.size();
    for (size_t c = 0; c < summary.means.size(); ++c) {
      for (size_t m = 0; m < summary.metrics.size(); ++m) {
        const Interval& mean = summary.means[c][m];
        if (mean.n == 0) continue;
        means_.Row(c % cells,
                   Joined(starts[c / cells],
                          {CsvField(summary.metrics[m].name), CsvNumber(mean.mean),
                           CsvNumber(mean.low), CsvNumber(mean.high), std::to_string(mean.n)}));
      }
    }
    for (const Comparison& comparison : summary.comparisons) {
      const std::string baseline = CsvField(design_.cells[comparison.baseline % cells].label);
      for (size_t m = 0; m < summary.metrics.size(); ++m) {
        const Difference& difference = comparison.metrics[m];
        const Interval& interval = difference.interval;
        if (interval.n == 0) continue;
        comparisons_.Row(comparison.cell % cells,
                         Joined(starts[comparison.cell / cells],
                                {baseline, CsvField(summary.metrics[m].name),
                                 CsvNumber(interval.mean), CsvNumber(interval.low),
                                 CsvNumber(interval.high), CsvNumber(difference.p_value),
                                 CsvNumber(difference.p_adjusted), std::to_string(interval.n)}));
      }
    }
  }

  void Commit() {
    means_.Commit();
    comparisons_.Commit();
  }

 private:
  static Strings Joined(Strings first, const Strings& rest) {
    first.insert(first.end(), rest.begin(), rest.end());
    return first;
  }

  const Design& design_;
  TableWriter means_;
  TableWriter comparisons_;
};

}  // namespace

void WriteSummary(const fs::path& folder, const Design& design, const Summary& summary) {
  SummaryFiles files(folder, ".csv", design, {});
  files.Add(summary, {Strings()});
  files.Commit();
  WriteEqualCosts(folder / "equal_cost.csv", design, summary);
}

void WriteBreakdowns(const fs::path& folder, const Design& design,
                     std::span<const Breakdown> breakdowns) {
  if (breakdowns.empty()) return;
  SummaryFiles files(folder, "_by.csv", design, {"field", "value"});
  for (const Breakdown& breakdown : breakdowns) {
    std::vector<Strings> starts;
    for (const std::string& value : breakdown.values) {
      starts.push_back({CsvField(breakdown.field), CsvField(value)});
    }
    files.Add(breakdown.summary, starts);
  }
  files.Commit();
}

}  // namespace decodelab
