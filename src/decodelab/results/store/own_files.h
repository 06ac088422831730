// Replaces the tables, the findings, the report and its figures without losing a file of the
// user's. A file is ours to remove only while it has the hash that the manifest lists.
// analysis/own_files.py holds the report to the same rule. All of this needs the folder's lock.
#pragma once

#include "decodelab/results/store/folder.h"

namespace decodelab {

// Removes all of them. A figure or a table for a paper that the user has changed stays where it is.
// Any other file that was changed is set aside, since the report would read it back.
void RemoveTables(const ResultsFolder& folder);

// A hidden folder for an analysis to write into, so that it replaces nothing until it is whole.
class NewTables {
 public:
  explicit NewTables(const ResultsFolder& folder);
  NewTables(const NewTables&) = delete;
  NewTables& operator=(const NewTables&) = delete;
  ~NewTables();

  [[nodiscard]] const fs::path& path() const { return path_; }
  // Puts its files in place of the old tables, and lists them in the manifest, which must exist.
  void Publish() const;

 private:
  const ResultsFolder& folder_;
  fs::path path_;
};

}  // namespace decodelab
