// manifest.json: what the files at the top of a results folder hold, and how they were made.
#pragma once

#include <map>
#include <optional>
#include <string>
#include <vector>

#include "decodelab/api/metric.h"
#include "decodelab/results/store/folder.h"
#include "decodelab/results/store/set_index.h"

namespace decodelab {

// A set with no samples, which therefore has no line in samples.jsonl.
struct EmptySet {
  size_t position = 0;  // How many sets come before it, empty ones included.
  size_t cell = 0;
  std::string prompt_id;
  size_t repeat = 0;
  int64_t model_rows = 0;
  SearchOutcome outcome{};
};

// What the manifest says of samples.jsonl and prompts.jsonl, so that they can be read back whole.
struct SampleFiles {
  std::string samples_hash;       // The hashes are from HashLines.
  std::string next_samples_hash;  // Set only while samples.jsonl is being replaced.
  std::string prompts_hash;
  std::vector<EmptySet> empty_sets;
  Strings origins;    // What made the samples, as StoreWriter takes it.
  std::string judge;  // The model whose scores samples.jsonl has, if any.
};

struct Manifest {
  bool complete = false;
  std::string experiment;  // As in SetIndex.
  std::string prompts_hash;
  std::vector<ModelEntry> models;
  std::vector<ModelEntry> others;
  Design design;
  std::optional<SampleFiles> files;  // Empty if their hashes are not known.
  Strings metrics;                   // Those of the last analysis, if one has finished.
  std::vector<Metric> scorers;       // Those of them that are the means of scorers.
  Strings warnings;                  // As SetIndex::AllWarnings.
  Strings experiment_files;          // The file that each `run` was given.
  std::string texts;                 // Another engine's file, as the command gave it.
  std::string texts_hash;

  // Whether both are about the same sets, under the same labels.
  [[nodiscard]] bool HasSetsOf(const SetIndex& index) const;
};

// Empty if the file is missing or damaged.
std::optional<Manifest> FindManifest(const ResultsFolder& folder);
// Refuses a file that is missing or damaged. Each model is named by its absolute path, so that it
// can be opened.
Manifest ReadManifest(const ResultsFolder& folder);

// The absolute path that a model or tokenizer of this name had in the folder's experiment. Any
// other name stays as it is.
std::string ResolvedPath(const ResultsFolder& folder, const std::string& name);

// The SHA-256 of each file that the last analysis wrote, by its path in the folder.
using OwnFiles = std::map<std::string, std::string>;
// Empty if the manifest is missing or damaged, or if no analysis has begun.
std::optional<OwnFiles> FindOwnFiles(const ResultsFolder& folder);

// The rest need the folder's lock.
void WriteManifest(const ResultsFolder& folder, const SetIndex& index,
                   const std::optional<SampleFiles>& files, bool complete);
// For a folder that holds the analysis of another engine's `texts`.
void WriteTextsManifest(const ResultsFolder& folder, const Design& design, const fs::path& texts,
                        const std::string& texts_hash);
// Each sets one key of the manifest: "written", "files" or "analysis". Without a whole manifest
// they do nothing.
void RecordOwnFiles(const ResultsFolder& folder, const OwnFiles& files);
void RecordSampleFiles(const ResultsFolder& folder, const SampleFiles& files);
void RecordAnalysis(const ResultsFolder& folder, const Json& analysis);

// Lists the mean of a scorer in the value that RecordAnalysis takes.
void AddScorerToAnalysis(const Metric& scorer, Json& analysis);

// Saves an account of one `run` in the store. The manifest lists it once it is next written.
void RecordInvocation(const ResultsFolder& folder, const Json& invocation);
void ListInvocationsInManifest(const ResultsFolder& folder);

}  // namespace decodelab
