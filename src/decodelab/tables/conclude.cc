#include "decodelab/tables/conclude.h"

#include "decodelab/system/log.h"
#include "decodelab/system/terminal.h"
#include "decodelab/tables/efficiency.h"
#include "decodelab/tables/findings.h"
#include "decodelab/tables/summary_table.h"

namespace decodelab {

Conclusion Conclude(const fs::path& folder, const Design& design, const Measured& measured,
                    const TaskPlan& plan, const AnalysisOptions& options, int threads) {
  const Summary summary = Summarize(folder, design, measured, plan, options, threads);
  WriteEfficiency(folder, design, measured, threads);

  const Shown shown = ChooseShown(summary, plan, options.task.show);
  const Findings findings = DescribeFindings(design, measured, summary, shown);
  for (const std::string& warning : findings.warnings) Warn(warning);
  const std::string text = FindingsText(findings);
  WriteFile(folder / "findings.txt", text);
  WriteFile(folder / "findings.json", FindingsJson(findings));
  return {SummaryTable(design, summary, shown) + '\n' + Wrap(text) + '\n', shown.Names(summary)};
}

}  // namespace decodelab
