#include "decodelab/model/open/repository.h"

#include <system_error>
#include <utility>

#include "decodelab/api/pattern.h"
#include "decodelab/base/errors.h"
#include "decodelab/base/files.h"
#include "decodelab/base/hash.h"
#include "decodelab/base/strings.h"
#include "decodelab/base/system/log.h"
#include "decodelab/model/open/cache.h"
#include "decodelab/model/open/environment.h"
#include "decodelab/model/open/missing_files.h"
#include "decodelab/model/open/remote_repository.h"

namespace decodelab {
namespace {

// The name of a file that the hub served into `snapshot`. Empty if there is none.
std::string AnyFileIn(const fs::path& snapshot) {
  if (fs::exists(snapshot / "config.json")) return "config.json";
  std::error_code no_snapshot;
  for (const fs::path& file : fs::directory_iterator(snapshot, no_snapshot)) {
    if (fs::is_regular_file(file) && !IsUnfinishedFile(file)) return file.filename().string();
  }
  return "";
}

// A copy of one of the cache's snapshots has such links, unless the copying followed them.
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
  const size_t at = name_.find('@');
  id_ = name_.substr(0, at);
  if (at != std::string::npos) revision_ = name_.substr(at + 1);
  if (revision_.size() == 40 && IsHex(revision_)) {
    commit_ = revision_;
  } else if (const fs::path ref = RepositoryCache(id_).Ref(revision_); fs::is_regular_file(ref)) {
    commit_ = Trim(ReadFile(ref));
  }
}

std::optional<fs::path> Repository::Local(const std::string& file) const {
  if (!is_folder() && commit_.empty()) return std::nullopt;
  const fs::path folder = is_folder() ? fs::path(name_) : RepositoryCache(id_).Snapshot(commit_);
  fs::path path = folder / file;
  // In the cache, a file whose blob was deleted is downloaded again.
  if (is_folder()) RefuseBrokenLink(path);
  if (!fs::is_regular_file(path)) return std::nullopt;
  RefuseLfsPointer(path);
  return path;
}

std::optional<fs::path> Repository::Find(const std::string& file) {
  if (auto path = Local(file)) return path;
  if (is_folder()) return std::nullopt;
  // The hub is asked even about a file that is marked absent, since a mirror may have gained it.
  if (!offline_) return Keep(file, AskHub(file, /*patient=*/true));
  if (IsKnownAbsent(file)) return std::nullopt;
  constexpr const char* kRemedy =
      "run once without --offline, HF_HUB_OFFLINE and TRANSFORMERS_OFFLINE";
  const std::string cache = HubCacheFolder().string();
  if (commit_.empty()) {
    Refuse("{} is neither a folder nor a model in {}, and downloads are off; check the name, or {}",
           name_, cache, kRemedy);
  }
  Refuse("{} of {} is not in {}, and downloads are off; {}", file, name_, cache, kRemedy);
}

std::optional<fs::path> Repository::FindOptional(const std::string& file) {
  if (auto path = Local(file)) return path;
  if (is_folder() || IsKnownAbsent(file) || stopped_asking_) return std::nullopt;
  if (commit_.empty()) return Find(file);
  if (offline_) {
    StopAsking(file, "downloads are off");
    return std::nullopt;
  }
  // A model that was in the cache must run without the hub. One that is being downloaded must not
  // run half-fetched.
  const FileLookup lookup = AskHub(file, /*patient=*/downloading_);
  if (lookup.failure && !downloading_) {
    StopAsking(file, fmt::format("the hub cannot be asked ({})", lookup.failure->cause));
    return std::nullopt;
  }
  if (lookup.file && RepositoryCache(id_).IsReadOnly()) {
    Warn(fmt::format(
        "{} has a {}, but it cannot be added to {}, which is read-only. Going on without it, which "
        "may change the tokens, the end tokens or the chat template. Set HF_HOME to a writable "
        "folder",
        name_, file, HubCacheFolder().string()));
    return std::nullopt;
  }
  return Keep(file, lookup);
}

fs::path Repository::Require(const std::string& file) {
  if (const auto path = Find(file)) return *path;
  RefuseMissingFile(*this, file);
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

bool Repository::IsKnownAbsent(const std::string& file) const {
  return !commit_.empty() && RepositoryCache(id_).IsMarkedAbsent(commit_, file);
}

FileLookup Repository::AskHub(const std::string& file, bool patient) {
  if (!remote_) remote_ = std::make_shared<RemoteRepository>(id_, revision_);
  FileQuery query{.file = file, .commit = commit_, .patient = patient};
  if (!commit_.empty()) query.known_file = AnyFileIn(RepositoryCache(id_).Snapshot(commit_));
  return remote_->Look(query);
}

std::optional<fs::path> Repository::Keep(const std::string& file, const FileLookup& lookup) {
  if (lookup.failure) {
    HubFailure failure = *lookup.failure;
    // A mistyped folder may have the form of an id.
    if (commit_.empty() && fs::is_directory(fs::path(name_).parent_path())) {
      failure.remedy += fmt::format(". If you meant a folder, there is none named {}", name_);
    }
    failure.Throw(lookup.url);
  }
  const RepositoryCache cache(id_);
  if (!lookup.file) {
    if (!commit_.empty() && remote_->has_answered()) cache.MarkAbsent(commit_, file);
    return std::nullopt;
  }
  const bool first_file = commit_.empty();
  if (first_file) {
    commit_ = lookup.commit.empty() ? Hasher().Bytes(revision_).Hex() : lookup.commit;
  }
  cache.Add(remote_->client(), *lookup.file, commit_, file, quiet_);
  downloading_ = true;
  if (first_file) {
    fs::create_directories(cache.Ref(revision_).parent_path());
    WriteFile(cache.Ref(revision_), commit_);
  }
  return Local(file);
}

void Repository::StopAsking(const std::string& file, const std::string& cause) {
  stopped_asking_ = true;
  Warn(fmt::format(
      "the cache does not say whether {} has optional files such as {}, and {}. Going on without "
      "them; any that it has may change the tokens, the end tokens or the chat template. One run "
      "that can reach the hub settles it",
      name_, file, cause));
}

}  // namespace decodelab
