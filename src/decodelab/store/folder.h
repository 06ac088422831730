// A results folder: where things are in it, and its manifest.
#pragma once

#include <string>

#include "decodelab/base/files.h"
#include "decodelab/experiment/experiment.h"
#include "decodelab/store/set_index.h"

namespace decodelab {

class ResultsFolder {
 public:
  // Refuses a path that holds anything but results. Changes nothing.
  explicit ResultsFolder(fs::path path);

  [[nodiscard]] const fs::path& path() const { return path_; }
  [[nodiscard]] fs::path operator/(const std::string& name) const { return path_ / name; }
  [[nodiscard]] fs::path sets() const { return path_ / "store" / "sets"; }
  [[nodiscard]] fs::path IndexPath(const std::string& saved_yaml) const;

  // Makes the folder, and keeps other processes from writing the files at its top meanwhile.
  [[nodiscard]] FileLock Lock() const;

  // Adds this folder's work to `other`, and makes that describe this experiment.
  void CopyTo(const ResultsFolder& other) const;

  // The rest need the lock. This saves the experiment and its set_index.
  void Describe(const Experiment& experiment, const SetIndex& set_index) const;
  // Removes what was derived for an earlier invocation. The store keeps the work itself.
  void RemoveSamples() const;
  void RemoveTables() const;
  void RemoveReport() const;

  // Needs no lock. The manifest lists these in order of time.
  void RecordInvocation(const Json& invocation) const;
  void WriteManifest(const SetIndex& set_index, bool complete) const;
  [[nodiscard]] Json ReadManifest() const;

 private:
  fs::path path_;
};

}  // namespace decodelab
