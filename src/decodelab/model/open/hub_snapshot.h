// One commit of a model in the cache that we share with huggingface_hub. A model's folder there has
//
//   refs/REVISION            the commit of a branch or a tag
//   snapshots/COMMIT/FILE    the files that have been downloaded
//   listings/COMMIT.json     all the files of the commit, written by child/downloads.py
//   trees/COMMIT.json        the same, from recent versions of `hf download`
//   .no_exist/COMMIT/FILE    a mark that there is no such file, as transformers leaves it
#pragma once

#include <filesystem>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "decodelab/api/settings.h"

namespace decodelab {

class HubSnapshot {
 public:
  // `name` is an id, or id@revision. This only reads the cache.
  explicit HubSnapshot(const std::string& name);

  // Empty until the cache has something of this revision.
  [[nodiscard]] const std::string& commit() const { return commit_; }
  [[nodiscard]] std::optional<std::filesystem::path> Cached(const std::string& file) const;

  // Whether the commit is known to have the file, or to lack it. The cache may say neither.
  [[nodiscard]] bool Has(const std::string& file) const;
  [[nodiscard]] bool Lacks(const std::string& file) const;
  // Whether the hub has listed the commit's files for this object.
  [[nodiscard]] bool has_asked() const { return has_asked_; }

  // Fetches, from each list, the first file that the commit has. It runs Python.
  void Download(const std::vector<Strings>& files, bool quiet);

 private:
  std::string id_;
  std::string revision_ = "main";
  std::filesystem::path folder_;
  std::string commit_;
  std::optional<std::set<std::string>> listing_;
  bool has_asked_ = false;
};

// These two read huggingface_hub's variables as it does, except that an empty one counts as unset.
std::filesystem::path HubCacheFolder();
bool HubIsOffline();

}  // namespace decodelab
