// The files of a checkpoint: a local folder, or a Hugging Face id and the cache shared with it.
#pragma once

#include <filesystem>
#include <memory>
#include <optional>
#include <string>

#include "decodelab/api/resources.h"
#include "decodelab/model/tokenizer/tokenizer_files.h"

namespace decodelab {

// Whether `name` has the form of `owner/name`, `name`, or either with `@revision`.
bool LooksLikeHubId(const std::string& name);

class RemoteRepository;
struct FileLookup;

class Repository {
 public:
  Repository(std::string name, const Resources& resources);

  // The file if it is on this machine. Makes no request. A broken link in a folder is a UserError.
  [[nodiscard]] std::optional<std::filesystem::path> Local(const std::string& file) const;
  // The file, downloaded if need be. Empty if the repository has none.
  std::optional<std::filesystem::path> Find(const std::string& file);
  // As Find, for a file that a checkpoint may lack. The cache remembers that it does, so the hub is
  // asked once. If the hub cannot be asked, a model in the cache goes on without it, with a
  // warning.
  std::optional<std::filesystem::path> FindOptional(const std::string& file);
  // As Find, but a missing file is a UserError.
  std::filesystem::path Require(const std::string& file);

  TokenizerFiles ReadTokenizerFiles();

  [[nodiscard]] const std::string& name() const { return name_; }
  // Empty for a folder.
  [[nodiscard]] const std::string& commit() const { return commit_; }
  [[nodiscard]] bool is_folder() const { return id_.empty(); }

 private:
  [[nodiscard]] bool IsKnownAbsent(const std::string& file) const;
  FileLookup AskHub(const std::string& file, bool patient);
  // Puts the file in the cache, or else a mark that there is none. Throws the lookup's failure.
  std::optional<std::filesystem::path> Keep(const std::string& file, const FileLookup& lookup);
  void StopAsking(const std::string& file, const std::string& cause);

  std::string name_;
  std::string id_;  // Empty for a folder.
  std::string revision_ = "main";
  std::string commit_;
  bool offline_;
  bool quiet_;
  bool downloading_ = false;                  // Whether a file has been added to the cache.
  bool stopped_asking_ = false;               // For optional files.
  std::shared_ptr<RemoteRepository> remote_;  // Made for the first request.
};

// Refuses the small text file that Git leaves in place of a large one.
void RefuseLfsPointer(const std::filesystem::path& path);

}  // namespace decodelab
