// The files of a checkpoint: a local folder, or a Hugging Face id and the cache shared with it.
#pragma once

#include <filesystem>
#include <optional>
#include <string>

#include "decodelab/api/resources.h"
#include "decodelab/tokenizer/tokenizer_files.h"

namespace decodelab {

// Whether `name` has the form of `owner/name`, `name`, or either with `@revision`.
bool LooksLikeHubId(const std::string& name);

class Repository {
 public:
  Repository(std::string name, const Resources& resources);

  // The file if it is on this machine. Makes no request.
  [[nodiscard]] std::optional<std::filesystem::path> Local(const std::string& file) const;
  // The file, downloaded if need be. Empty if the repository has none.
  std::optional<std::filesystem::path> Find(const std::string& file);
  // As Find, for a file that most checkpoints can do without.
  std::optional<std::filesystem::path> FindOptional(const std::string& file);
  // As Find, but a missing file is a UserError.
  std::filesystem::path Require(const std::string& file);

  TokenizerFiles ReadTokenizerFiles();

  [[nodiscard]] const std::string& name() const { return name_; }
  // Empty for a folder.
  [[nodiscard]] const std::string& commit() const { return commit_; }

 private:
  [[nodiscard]] bool is_folder() const { return id_.empty(); }
  std::optional<std::filesystem::path> Download(const std::string& file);

  std::string name_;
  std::string id_;  // Empty for a folder.
  std::string revision_ = "main";
  std::string commit_;
  std::filesystem::path folder_;
  bool offline_;
  bool quiet_;
};

// Refuses the small text file that Git leaves in place of a large one.
void RefuseLfsPointer(const std::filesystem::path& path);

}  // namespace decodelab
