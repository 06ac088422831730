// From saved samples to tables and the report. No model is loaded.
#pragma once

#include <filesystem>
#include <string>

#include "decodelab/api/resources.h"
#include "decodelab/store/folder.h"
#include "decodelab/tables/conclude.h"

namespace decodelab {

struct AnalyzeRequest {
  const Keys& keys;
  Resources resources;  // Resolved.
  bool report = true;
};

// Each returns what to print: the table, the findings and the report's path.

// The folder is locked, and its samples.jsonl is that of `cells`.
std::string AnalyzeSamples(const ResultsFolder& folder, const Design& design,
                           const AnalysisOptions& options, const AnalyzeRequest& request);
// Gathers the samples from the store first, if that has the experiment, and so merges shards.
std::string AnalyzeFolder(const fs::path& path, const Yaml& overrides,
                          const AnalyzeRequest& request);
// A JSONL or CSV file of texts from any engine.
std::string AnalyzeTexts(const fs::path& file, const fs::path& out, const Yaml& overrides,
                         const AnalyzeRequest& request);

// Records the options in the manifest and draws the report. A failure to draw is only a warning.
std::string Report(const ResultsFolder& folder, const AnalysisOptions& options,
                   const AnalyzeRequest& request);

}  // namespace decodelab
