#include "decodelab/tables/conclude.h"

#include "decodelab/system/terminal.h"
#include "decodelab/tables/findings.h"

namespace decodelab {

std::string Conclude(const fs::path& folder, const Design& design, const Measured& measured,
                     const AnalysisOptions& options, int threads) {
  const Summary summary = Summarize(folder, design, measured, options, threads);
  const std::string findings = Findings(design, summary);
  WriteFile(folder / "findings.txt", findings);
  return SummaryTable(design, summary) + '\n' + Wrap(findings) + '\n';
}

}  // namespace decodelab
