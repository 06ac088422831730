// Makes the tables and the report from saved samples. No model is loaded, except a judge that has
// texts to score.
#pragma once

#include <filesystem>
#include <string>

#include "decodelab/results/store/set_index.h"
#include "decodelab/results/store/store.h"
#include "decodelab/run/analyze/analysis.h"

namespace decodelab {

// Each returns what to print: the table, the findings and the report's path. The first two need a
// WarningScope, whose warnings go into the findings.

// Writes every file at the top of the folder, which is locked. `store` is from SecureSamples.
std::string AnalyzeStore(const ResultsFolder& folder, const SetIndex& index,
                         const StoreReader& store, const TaskPlan& plan,
                         const AnalysisOptions& options, const AnalyzeRequest& request);
// Analyses a file of texts from any engine. If the user named `out`, it may hold those of another
// file.
std::string AnalyzeTexts(const fs::path& file, const fs::path& out, bool out_was_named,
                         const Yaml& overrides, const AnalyzeRequest& request);

struct Analyzed {
  fs::path folder;
  std::string text;
};
// Analyses a results folder or a file of texts. If `out` is empty, a folder is analysed where it
// is, and a file goes to results/<name>. The samples.jsonl of a results folder stands for that
// folder.
Analyzed AnalyzePath(const fs::path& path, const fs::path& out, const Yaml& overrides,
                     AnalyzeRequest request);
// The same for one path. Several are results folders, which are compared in `out`.
Analyzed AnalyzePaths(std::span<const fs::path> paths, const fs::path& out, const Yaml& overrides,
                      const AnalyzeRequest& request);

}  // namespace decodelab
