// From saved samples to tables and the report. No model is loaded.
#pragma once

#include <filesystem>
#include <string>

#include "decodelab/api/resources.h"
#include "decodelab/experiment/experiment.h"
#include "decodelab/store/folder.h"
#include "decodelab/store/set_index.h"
#include "decodelab/store/store.h"

namespace decodelab {

struct AnalyzeRequest {
  const Keys& keys;
  Resources resources;  // Resolved.
  bool report = true;
};

// Each returns what to print: the table, the findings and the report's path.

// Writes every file at the top of the folder, which is locked. `store` is from SecureSamples.
std::string AnalyzeStore(const ResultsFolder& folder, const SetIndex& index,
                         const StoreReader& store, const AnalysisOptions& options,
                         const AnalyzeRequest& request);
// Analyses the store, and so merges shards; or samples.jsonl, if the store has no index of it.
std::string AnalyzeFolder(const fs::path& path, const Yaml& overrides,
                          const AnalyzeRequest& request);
// A file of texts from any engine.
std::string AnalyzeTexts(const fs::path& file, const fs::path& out, const Yaml& overrides,
                         const AnalyzeRequest& request);

// The last step of all three: records the options in the manifest, and draws the report.
std::string Report(const ResultsFolder& folder, const AnalysisOptions& options,
                   const AnalyzeRequest& request);

}  // namespace decodelab
