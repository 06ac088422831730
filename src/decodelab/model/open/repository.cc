#include "decodelab/model/open/repository.h"

#include <algorithm>
#include <system_error>
#include <utility>

#include "decodelab/api/pattern.h"
#include "decodelab/base/errors.h"
#include "decodelab/base/files.h"
#include "decodelab/base/strings.h"
#include "decodelab/base/system/log.h"

namespace decodelab {
namespace {

constexpr const char* kForGguf = "name the model that they were made from";

bool HoldsExtension(const fs::path& folder, const char* extension) {
  return std::ranges::any_of(fs::directory_iterator(folder), [&](const fs::directory_entry& file) {
    return file.path().extension() == extension;
  });
}

[[noreturn]] void RefuseInFolder(const std::string& folder, const std::string& file) {
  if (file == "model.safetensors" && HoldsExtension(folder, ".safetensors")) {
    Refuse(
        "{} has no {}, and no model.safetensors.index.json to list its shards; copy that file "
        "too, or save the model there with save_pretrained",
        folder, file);
  }
  if (HoldsExtension(folder, ".gguf")) {
    Refuse("{} has no {}, and GGUF files are not read; {}", folder, file, kForGguf);
  }
  Refuse("{} has no {}; save the model there with save_pretrained", folder, file);
}

// A folder that was copied out of the cache has broken links, unless the copy followed them.
void RefuseBrokenLink(const fs::path& path) {
  std::error_code unreachable;
  if (!fs::is_symlink(path) || fs::exists(path, unreachable)) return;
  Refuse(
      "{} is a symbolic link to {}, which is not there; put the file itself in its place, as "
      "`cp -rL` does when it copies a folder",
      path.string(), fs::read_symlink(path).string());
}

}  // namespace

bool LooksLikeHubId(const std::string& name) {
  static const Pattern kId(R"(^\w[\w.-]*(/\w[\w.-]*)?(@\w[\w./-]*)?\z)", "model");
  return IsUtf8(name) && kId.FoundIn(name) && name.find("..") == std::string::npos;
}

void RefuseLfsPointer(const fs::path& path) {
  const InputFile file(path);
  if (file.size() < 1024 && file.Read(0, file.size()).starts_with("version https://git-lfs")) {
    Refuse("{} is a Git LFS pointer, not the file itself; run `git lfs pull` in its folder",
           path.string());
  }
}

Repository::Repository(std::string name, const Resources& resources)
    : name_(std::move(name)),
      offline_(resources.offline || HubIsOffline()),
      quiet_(resources.quiet) {
  if (fs::is_directory(name_)) return;
  if (fs::exists(name_)) {
    Refuse("{} is a file; name the folder that holds it, or a TorchScript file ending in .pt",
           name_);
  }
  if (!LooksLikeHubId(name_)) {
    Refuse("'{}' is neither a folder nor a Hugging Face id such as openai-community/gpt2", name_);
  }
  hub_.emplace(name_);
  if (offline_) obstacle_ = "downloads are off";
  expected_ = {{"tokenizer.json", "vocab.json"}, {"tokenizer.json", "merges.txt"}};
  for (const char* file : kTokenizerSideFiles) Expect(file);
}

std::optional<fs::path> Repository::Local(const std::string& file) const {
  std::optional<fs::path> path = hub_ ? hub_->Cached(file) : fs::path(name_) / file;
  if (!path) return std::nullopt;
  RefuseBrokenLink(*path);
  if (!fs::is_regular_file(*path)) return std::nullopt;
  RefuseLfsPointer(*path);
  return path;
}

std::optional<fs::path> Repository::Find(const std::string& file) {
  if (auto path = Local(file); path || !hub_) return path;
  // A mirror may have gained a file since the cache noted its absence, so it is asked once a run.
  if (hub_->Lacks(file) && (offline_ || hub_->has_asked())) return std::nullopt;
  if (!offline_) {
    Download(file);
    return Local(file);
  }
  constexpr const char* kRemedy =
      "run once without --offline, HF_HUB_OFFLINE and TRANSFORMERS_OFFLINE";
  const std::string cache = HubCacheFolder().string();
  if (hub_->commit().empty()) {
    Refuse("{} is neither a folder nor a model in {}, and downloads are off; check the name, or {}",
           name_, cache, kRemedy);
  }
  Refuse("{} of {} is not in {}, and downloads are off; {}", file, name_, cache, kRemedy);
}

std::optional<fs::path> Repository::FindOptional(const std::string& file) {
  if (auto path = Local(file); path || !hub_ || hub_->Lacks(file)) return path;
  // A cache that transformers filled lacks chat_template.json even if the repository has it. That
  // must not stop a run, and a chat that needs the file is refused later.
  const auto is_needed = [&] { return hub_->Has(file) && file != "chat_template.json"; };
  if (is_needed()) return Find(file);
  if (obstacle_.empty()) {
    try {
      Download(file);
      return Local(file);
    } catch (const Interrupted&) {
      throw;
    } catch (const std::runtime_error& error) {
      if (is_needed()) throw;
      obstacle_ = fmt::format("the hub cannot be asked ({})", error.what());
    }
  }
  if (MayHaveBeenMissed(file) && !std::exchange(has_warned_, true)) {
    Warn(fmt::format(
        "the cache does not say whether {} has optional files such as {}, and {}. Going on without "
        "them; any that it has may change the tokens, the end tokens or the chat template. One run "
        "that can reach the hub settles it",
        name_, file, obstacle_));
  }
  return std::nullopt;
}

// Every program that loads a model asks for these two files, and the cache then has them or marks
// them as absent. `hf download` marks nothing, but it fetches the whole repository. Its README
// shows that it began, and the weights, which take longest, that it finished.
bool Repository::MayHaveBeenMissed(const std::string& file) const {
  const bool is_always_asked_for =
      file == "tokenizer_config.json" || file == "generation_config.json";
  const bool is_whole_repository =
      (hub_->Cached(".gitattributes") || hub_->Cached("README.md")) &&
      (hub_->Cached("model.safetensors") || hub_->Cached("model.safetensors.index.json"));
  return is_always_asked_for && !is_whole_repository && !hub_->Lacks(file);
}

void Repository::Download(const std::string& file) {
  Expect(file);
  hub_->Download(expected_, quiet_);
  // huggingface_hub may settle for what is in the cache if the connection fails.
  if (hub_->Has(file) && !hub_->Cached(file)) {
    throw std::runtime_error(
        fmt::format("{} of {} did not arrive; run the command again", file, name_));
  }
}

fs::path Repository::Require(const std::string& file) {
  if (const auto path = Find(file)) return *path;
  RefuseMissing(file);
}

void Repository::RefuseMissing(const std::string& file) const {
  if (!hub_) RefuseInFolder(name_, file);
  if (file == "config.json") {
    Refuse(
        "{} is not a folder, and the hub has no config.json for it; check the name and revision. "
        "If it holds GGUF files, {}",
        name_, kForGguf);
  }
  if (file == "model.safetensors") {
    Refuse(
        "{} has no model.safetensors and no pytorch_model.bin, and no other format is read. If one "
        "of its pull requests adds such a file, name {}@refs/pr/NUMBER",
        name_, name_.substr(0, name_.find('@')));
  }
  Refuse("the hub has no {} for {}, so its checkpoint is incomplete; name another revision", file,
         name_);
}

TokenizerFiles Repository::ReadTokenizerFiles() {
  const bool pair_is_here = Local("vocab.json") && Local("merges.txt");
  if (!pair_is_here && !Find("tokenizer.json")) {
    Find("vocab.json");
    Find("merges.txt");
  }
  TokenizerFiles files;
  // tokenizer.json wins even where the older pair is here, since the two may split text
  // differently.
  if (const auto path = FindOptional("tokenizer.json")) {
    files["tokenizer.json"] = ReadFile(*path);
  } else {
    for (const char* file : {"vocab.json", "merges.txt"}) {
      if (const auto older = Local(file)) files[file] = ReadFile(*older);
    }
  }
  for (const char* file : kTokenizerSideFiles) {
    if (const auto path = FindOptional(file)) files[file] = ReadFile(*path);
  }
  return files;
}

}  // namespace decodelab
