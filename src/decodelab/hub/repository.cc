#include "decodelab/hub/repository.h"

#include <algorithm>

#include "decodelab/api/pattern.h"
#include "decodelab/base/errors.h"
#include "decodelab/base/files.h"
#include "decodelab/base/hash.h"
#include "decodelab/base/strings.h"
#include "decodelab/hub/download.h"
#include "decodelab/hub/http.h"
#include "decodelab/system/machine.h"

namespace decodelab {
namespace {

fs::path HubHome() {
  if (!Env("HF_HOME").empty()) return Env("HF_HOME");
  if (!Env("XDG_CACHE_HOME").empty()) return fs::path(Env("XDG_CACHE_HOME")) / "huggingface";
  return fs::path(Env("HOME")) / ".cache" / "huggingface";
}

fs::path HubCache() {
  return Env("HF_HUB_CACHE").empty() ? HubHome() / "hub" : fs::path(Env("HF_HUB_CACHE"));
}

std::string HubEndpoint() {
  std::string endpoint = Env("HF_ENDPOINT");
  if (endpoint.empty()) return "https://huggingface.co";
  while (endpoint.ends_with('/')) endpoint.pop_back();
  return endpoint;
}

std::string HubToken() {
  if (!Env("HF_TOKEN").empty()) return Env("HF_TOKEN");
  const fs::path stored = HubHome() / "token";
  if (!fs::exists(stored)) return "";
  return std::string(Trim(ReadFile(stored)));
}

bool HubIsOffline() {
  const std::string value = Lowercase(Env("HF_HUB_OFFLINE"));
  return value == "1" || value == "true" || value == "yes" || value == "on";
}

// A commit or an ETag from a server becomes a file name only if it passes this check, so that it
// cannot name a path outside the cache.
bool IsHex(const std::string& text) {
  return !text.empty() && text.find_first_not_of("0123456789abcdef") == std::string::npos;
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
  if (fs::is_directory(name_)) {
    folder_ = name_;
    return;
  }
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
  std::string folder_name = "models";
  for (const std::string& part : Split(id_, '/')) folder_name += "--" + part;
  folder_ = HubCache() / folder_name;
  if (revision_.size() == 40 && IsHex(revision_)) {
    commit_ = revision_;
  } else if (const fs::path ref = folder_ / "refs" / revision_; fs::is_regular_file(ref)) {
    commit_ = Trim(ReadFile(ref));
  }
}

std::optional<fs::path> Repository::Local(const std::string& file) const {
  if (!is_folder() && commit_.empty()) return std::nullopt;
  fs::path path = is_folder() ? folder_ / file : folder_ / "snapshots" / commit_ / file;
  if (!fs::is_regular_file(path)) return std::nullopt;
  RefuseLfsPointer(path);
  return path;
}

std::optional<fs::path> Repository::Find(const std::string& file) {
  if (auto path = Local(file)) return path;
  if (is_folder()) return std::nullopt;
  if (offline_) {
    Refuse(
        "{} of {} is not in {}, and downloads are off; run once without --offline and "
        "HF_HUB_OFFLINE",
        file, name_, HubCache().string());
  }
  return Download(file);
}

fs::path Repository::Require(const std::string& file) {
  if (const auto path = Find(file)) return *path;
  if (is_folder()) Refuse("{} has no {}; save the model there with save_pretrained", name_, file);
  Refuse("{} is not a folder, and the hub has no {} for it; check the name and revision", name_,
         file);
}

std::optional<fs::path> Repository::Download(const std::string& file) {
  const Downloader downloader(HubToken(), quiet_);
  const auto describe = [&](const std::string& revision) {
    return downloader.Describe(fmt::format("{}/{}/resolve/{}/{}", HubEndpoint(), id_,
                                           EscapeUrlPart(revision), EscapeUrlPart(file)));
  };
  // Once the commit is known, every file comes from it, even if the branch has moved. A mirror
  // may serve only branches, so the branch is tried next, unless it says that it has moved.
  auto remote = describe(commit_.empty() ? revision_ : commit_);
  if (!remote && !commit_.empty() && commit_ != revision_) {
    remote = describe(revision_);
    if (remote && !remote->commit.empty() && remote->commit != commit_) remote.reset();
  }
  if (!remote) return std::nullopt;
  const bool first_file = commit_.empty();
  if (first_file) {
    commit_ = IsHex(remote->commit) ? remote->commit : Hasher().Bytes(revision_).Hex();
  }

  // As in huggingface_hub's cache, the contents are in blobs/, snapshots/COMMIT/ links to them by
  // name, and refs/REVISION holds the commit.
  const std::string blob =
      IsHex(remote->etag) ? remote->etag : Hasher().Field(remote->url).Field(remote->etag).Hex();
  const fs::path link = folder_ / "snapshots" / commit_ / file;
  const fs::path ref = folder_ / "refs" / revision_;
  const fs::path locks = HubCache() / ".locks" / folder_.filename();
  for (const fs::path& folder : {folder_ / "blobs", link.parent_path(), ref.parent_path(), locks}) {
    fs::create_directories(folder);
  }
  const FileLock lock(locks / (blob + ".lock"));
  if (!fs::exists(folder_ / "blobs" / blob)) downloader.Fetch(*remote, folder_ / "blobs" / blob);
  if (!fs::exists(link)) {
    fs::remove(link);  // A link whose blob was deleted is still in the way.
    fs::create_symlink(fs::path("../../blobs") / blob, link);
  }
  if (first_file) WriteFile(ref, commit_);
  return Local(file);
}

std::optional<fs::path> Repository::FindOptional(const std::string& file) {
  return offline_ ? Local(file) : Find(file);
}

TokenizerFiles Repository::ReadTokenizerFiles() {
  // tokenizer.json is preferred, but is not worth a download if the two older files are here.
  const bool pair_is_here = Local("vocab.json") && Local("merges.txt");
  TokenizerFiles files;
  for (const char* file : kTokenizerSideFiles) {
    if (const auto path = FindOptional(file)) files[file] = ReadFile(*path);
  }
  if (const auto path = pair_is_here ? Local("tokenizer.json") : Find("tokenizer.json")) {
    files["tokenizer.json"] = ReadFile(*path);
    return files;
  }
  for (const char* file : {"vocab.json", "merges.txt"}) {
    if (const auto path = Find(file)) files[file] = ReadFile(*path);
  }
  return files;
}

}  // namespace decodelab
