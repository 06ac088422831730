// The files of a checkpoint: a local folder, or a Hugging Face id and the cache shared with it.
#pragma once

#include <filesystem>
#include <optional>
#include <string>
#include <vector>

#include "decodelab/api/resources.h"
#include "decodelab/model/open/hub_snapshot.h"
#include "decodelab/model/tokenizer/tokenizer_files.h"

namespace decodelab {

// Whether `name` has the form of `owner/name`, `name`, or either with `@revision`.
bool LooksLikeHubId(const std::string& name);

// A model that Python holds has a name with this start, which no id has.
constexpr std::string_view kInMemory = "memory:";

// Refuses the small text file that Git leaves in place of a large one.
void RefuseLfsPointer(const std::filesystem::path& path);

class Repository {
 public:
  Repository(std::string name, const Resources& resources);

  // Names a file that will be asked for. Each download starts Python, so it fetches all of these,
  // and the tokenizer's files too.
  void Expect(const std::string& file) { expected_.push_back({file}); }

  // The file if it is on this machine. Makes no request. A broken link in a folder is a UserError.
  [[nodiscard]] std::optional<std::filesystem::path> Local(const std::string& file) const;
  // Whether the file is known to exist, here or on the hub. Makes no request.
  [[nodiscard]] bool Lists(const std::string& file) const {
    return Local(file) || (hub_ && hub_->Has(file));
  }
  // The file, downloaded if need be. Empty if the repository has none.
  std::optional<std::filesystem::path> Find(const std::string& file);
  // As Find, for a file that most checkpoints can do without. If neither the cache nor the hub can
  // say whether it exists, the model goes on without it.
  std::optional<std::filesystem::path> FindOptional(const std::string& file);
  // As Find, but a missing file is a UserError.
  std::filesystem::path Require(const std::string& file);
  [[noreturn]] void RefuseMissing(const std::string& file) const;

  TokenizerFiles ReadTokenizerFiles();

  [[nodiscard]] const std::string& name() const { return name_; }
  // Empty for a folder.
  [[nodiscard]] std::string commit() const { return hub_ ? hub_->commit() : ""; }

 private:
  void Download(const std::string& file);
  // Whether the cache suggests that nobody has looked for this optional file yet.
  [[nodiscard]] bool MayHaveBeenMissed(const std::string& file) const;

  std::string name_;
  std::optional<HubSnapshot> hub_;  // Empty for a folder.
  bool offline_;
  bool quiet_;
  std::vector<Strings> expected_;
  std::string obstacle_;  // Why the hub cannot be asked about optional files, if it cannot.
  bool has_warned_ = false;
};

}  // namespace decodelab
