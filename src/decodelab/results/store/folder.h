// Says where things are in a results folder.
#pragma once

#include <string>

#include "decodelab/base/files.h"

namespace decodelab {

// Whether decodelab wrote this manifest.json. Throws if a later release did.
bool IsOurManifest(const fs::path& path);

class ResultsFolder {
 public:
  // Refuses a path that holds anything but results. Changes nothing.
  explicit ResultsFolder(fs::path path);

  [[nodiscard]] const fs::path& path() const { return path_; }
  [[nodiscard]] fs::path operator/(const std::string& name) const { return path_ / name; }
  [[nodiscard]] fs::path experiment() const { return path_ / "experiment.yaml"; }
  [[nodiscard]] fs::path manifest() const { return path_ / "manifest.json"; }
  [[nodiscard]] fs::path samples() const { return path_ / "samples.jsonl"; }
  [[nodiscard]] fs::path prompts() const { return path_ / "prompts.jsonl"; }
  [[nodiscard]] fs::path figures() const { return path_ / "figures"; }
  // Besides the parts below, the store has prompts/, with copies of prompts that are swept or
  // large, and reads/, with the hashes of the files and variables that Python plug-ins have read.
  [[nodiscard]] fs::path store() const { return path_ / "store"; }
  [[nodiscard]] fs::path sets() const { return store() / "sets"; }
  // While an experiment is unfinished, these two hold the long sequences of its unfinished sets,
  // and the order in which each run takes its prompts.
  [[nodiscard]] fs::path sequences() const { return store() / "sequences"; }
  [[nodiscard]] fs::path queues() const { return store() / "queues"; }
  [[nodiscard]] fs::path indexes() const { return store() / "layouts"; }
  [[nodiscard]] fs::path invocations() const { return store() / "invocations"; }
  [[nodiscard]] fs::path tokenizers() const { return store() / "tokenizers"; }
  // Files that were edited or damaged when they were written anew. They are never read or deleted.
  [[nodiscard]] fs::path changed() const { return store() / "changed"; }
  // Each experiment.yaml that another has replaced.
  [[nodiscard]] fs::path experiments() const { return store() / "experiments"; }
  // The source of the plug-ins that Slurm jobs run.
  [[nodiscard]] fs::path plugins() const { return store() / "plugins"; }
  // A file with the path of the experiment file that the folder belongs to.
  [[nodiscard]] fs::path source() const { return store() / "source"; }
  // The scores of the judge, and those of scorers, in files like those of sets().
  [[nodiscard]] fs::path judged() const { return store() / "judged"; }
  [[nodiscard]] fs::path scores() const { return store() / "scores"; }
  // `experiment` is from HashExperiment.
  [[nodiscard]] fs::path IndexPath(const std::string& experiment) const {
    return indexes() / (experiment + ".jsonl");
  }

  // Makes the folder, and keeps other processes out. Only sets may be written without it.
  [[nodiscard]] FileLock Lock() const;

  // Moves a file into changed(), with a hash of its content in its name, and returns its new path.
  fs::path SetAside(const fs::path& file) const;  // NOLINT(modernize-use-nodiscard)

  // Removes what processes were writing when they were killed.
  void RemoveUnfinishedFiles() const;
  // Removes the files of sequences() and queues() whose names start with the hash of this finished
  // experiment, unless a process is still writing them.
  void RemoveWorkInProgress(const std::string& experiment) const;

 private:
  fs::path path_;
};

}  // namespace decodelab
