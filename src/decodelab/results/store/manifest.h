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

// What it takes to read samples.jsonl and prompts.jsonl back whole.
struct SampleFiles {
  std::string samples_hash;  // Both are from HashLines.
  std::string prompts_hash;
  std::vector<EmptySet> empty_sets;
  Strings origins;                  // What made the samples, as StoreWriter takes it.
  std::string next_samples_hash{};  // Set only while samples.jsonl is being replaced.
  std::string judge{};              // The model whose scores samples.jsonl has, if any.
  bool mixes_origins = false;  // Whether the sets of one precision have several. It is not saved.

  [[nodiscard]] bool Describes(const std::string& hash_of_samples) const {
    return hash_of_samples == samples_hash || hash_of_samples == next_samples_hash;
  }
};

struct Manifest {
  bool complete = false;
  std::string experiment;  // As in SetIndex; empty if the first release wrote the manifest.
  std::string prompts_hash;
  std::vector<ModelEntry> models;
  Design design;
  std::optional<SampleFiles> files;  // Empty until they are written, and from the first release.
  Strings metrics;                   // Of the last analysis; empty if none has finished.
  std::vector<Metric> scorers;       // Those of them that are the means of scorers.
  Strings warnings;                  // As SetIndex::AllWarnings.
  Strings experiment_files;          // Of each run, as its command gave them.
  std::string texts;                 // Another engine's file, as the command gave it.
  std::string texts_hash;

  // Whether both are about the same sets, under the same labels.
  [[nodiscard]] bool HasSetsOf(const SetIndex& index) const;
};

// Empty if the file is missing or damaged.
std::optional<Manifest> FindManifest(const ResultsFolder& folder);
// The same, but refuses those. Its `models` are named by where their files are, to be opened.
Manifest ReadManifest(const ResultsFolder& folder);

// The absolute path that a model or tokenizer of this name had in the folder's experiment. Any
// other name stays as it is.
std::string ResolvedPath(const ResultsFolder& folder, const std::string& name);

// The SHA-256 of each file that the last analysis wrote, by its path in the folder.
using OwnFiles = std::map<std::string, std::string>;
// Empty if the manifest is missing or damaged, or has no such list.
std::optional<OwnFiles> FindOwnFiles(const ResultsFolder& folder);

// The rest need the folder's lock.
void WriteManifest(const ResultsFolder& folder, const SetIndex& index,
                   const std::optional<SampleFiles>& files, bool complete);
// For a folder that holds the analysis of another engine's `texts`.
void WriteTextsManifest(const ResultsFolder& folder, const Design& design, const fs::path& texts,
                        const std::string& texts_hash);
// Sets the key "written", if there is a manifest.
void RecordOwnFiles(const ResultsFolder& folder, const OwnFiles& files);
// Sets the key "files".
void RecordSampleFiles(const ResultsFolder& folder, const SampleFiles& files);
// Sets the key "analysis".
void RecordAnalysis(const ResultsFolder& folder, const Json& analysis);

// Saves an account of one `run` in the store. The manifest lists it once it is next written.
void RecordInvocation(const ResultsFolder& folder, const Json& invocation);
void ListInvocationsInManifest(const ResultsFolder& folder);

}  // namespace decodelab
