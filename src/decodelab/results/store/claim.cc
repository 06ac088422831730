#include "decodelab/results/store/claim.h"

#include "decodelab/results/store/checksum.h"
#include "decodelab/results/store/import.h"
#include "decodelab/results/store/manifest.h"
#include "decodelab/results/store/own_files.h"
#include "decodelab/results/store/samples_reader.h"
#include "decodelab/results/store/saved_experiment.h"

namespace decodelab {
namespace {

// A copy of prompts lies in a folder that is named by the start of its hash.
bool FitsItsName(const fs::path& copy) {
  return HashLines(copy).starts_with(copy.parent_path().filename().string());
}

// Whether the files at the top of the folder are about this very experiment.
bool Describes(const ResultsFolder& folder, const SetIndex& index) {
  const std::optional<Manifest> manifest = FindManifest(folder);
  return manifest && manifest->experiment == index.experiment && manifest->HasSetsOf(index);
}

// Whether `from` has an undamaged copy of the samples of `to`.
bool HasSamplesOf(const ResultsFolder& from, const ResultsFolder& to) {
  const std::optional<Manifest> manifest = FindManifest(from);
  return manifest && fs::exists(to.samples()) && FindDamageInSampleFiles(from, *manifest).empty() &&
         HashLines(from.samples()) == HashLines(to.samples());
}

// Call SecureSamples first.
void RemoveSamplesAndTables(const ResultsFolder& folder) {
  RemoveTables(folder);
  fs::remove(folder.samples());
  fs::remove(folder.prompts());
}

void CopyStore(const ResultsFolder& from, const ResultsFolder& to) {
  std::error_code missing;
  for (const auto& entry : fs::recursive_directory_iterator(from.store(), missing)) {
    const fs::path& path = entry.path();
    if (!entry.is_regular_file() || IsUnfinishedFile(path)) continue;
    if (path.filename() == "lock" || path == from.source()) continue;
    const fs::path target = to.store() / path.lexically_relative(from.store());
    // A file of sets only grows, so a copy that is as long has all of it.
    const bool copied = path.extension() == ".sets" && fs::exists(target) &&
                        fs::file_size(target) >= entry.file_size();
    if (copied) continue;
    fs::create_directories(target.parent_path());
    CopyFile(path, target);
  }
}

}  // namespace

void ClaimFolder(const ResultsFolder& folder, const Experiment& experiment, const SetIndex& index,
                 int threads) {
  if (!Describes(folder, index)) {
    if (fs::exists(folder.samples()) || fs::exists(folder.prompts())) {
      SecureSamples(folder, &index, threads);
    }
    RemoveSamplesAndTables(folder);
    if (fs::exists(folder.manifest())) {
      WriteManifest(folder, index, std::nullopt, /*complete=*/false);
    }
  }
  for (const auto& [name, content] : experiment.saved_files) {
    const fs::path path = folder / name;
    fs::create_directories(path.parent_path());
    if (!fs::exists(path) || !FitsItsName(path)) WriteFile(path, content);
  }
  index.Save(folder.IndexPath(index.experiment));
  SaveExperiment(folder, experiment.saved_yaml, experiment.file);
}

void CopyResults(const ResultsFolder& from, const ResultsFolder& to, int threads) {
  if (!fs::exists(from.experiment())) {
    Refuse("{} is missing; give a folder that `run` wrote", from.experiment().string());
  }
  const FileLock lock = to.Lock();
  if (HasSamplesOf(from, to)) {
    KeepPromptsIfChanged(to);
  } else {
    SecureSamples(to, nullptr, threads);
  }
  RemoveSamplesAndTables(to);
  fs::remove(to.manifest());
  CopyStore(from, to);
  SaveExperiment(to, ReadFile(from.experiment()), from.experiment());
  for (const fs::path& path : {from.manifest(), from.prompts(), from.samples()}) {
    if (fs::exists(path)) CopyFile(path, to.path() / path.filename());
  }
}

void CheckSavedPrompts(const fs::path& experiment_file) {
  const fs::path copies = experiment_file.parent_path() / "store" / "prompts";
  if (!fs::is_directory(copies) || !fs::is_regular_file(experiment_file)) return;
  const std::string experiment = ReadFile(experiment_file);
  for (const fs::path& path : fs::recursive_directory_iterator(copies)) {
    const std::string name = path.lexically_relative(copies).string();
    const bool used = path.extension() == ".jsonl" && experiment.find(name) != std::string::npos;
    if (used && !FitsItsName(path)) {
      Refuse(
          "{} is damaged or edited; run the original experiment to write it anew, or name your "
          "prompts in a file outside the store",
          path.string());
    }
  }
}

}  // namespace decodelab
