#include "decodelab/model/open/hub_snapshot.h"

#include <pwd.h>
#include <unistd.h>

#include <algorithm>
#include <initializer_list>
#include <system_error>

#include "decodelab/api/pattern.h"
#include "decodelab/base/files.h"
#include "decodelab/base/json.h"
#include "decodelab/base/strings.h"
#include "decodelab/base/system/caller.h"
#include "decodelab/base/system/machine.h"
#include "decodelab/base/system/python_child.h"

namespace decodelab {
namespace {

std::string FirstSet(std::initializer_list<const char*> names, std::string otherwise = "") {
  for (const char* name : names) {
    if (!Env(name).empty()) return Env(name);
  }
  return otherwise;
}

// Replaces a leading ~ or ~user, as Python's os.path.expanduser does.
std::string ExpandHome(const std::string& path) {
  if (!path.starts_with('~')) return path;
  const size_t end = std::min(path.find('/'), path.size());
  const std::string user = path.substr(1, end - 1);
  if (user.empty() && !Env("HOME").empty()) return Env("HOME") + path.substr(end);
  const passwd* account = user.empty() ? getpwuid(getuid()) : getpwnam(user.c_str());
  if (account == nullptr) return path;
  return account->pw_dir + path.substr(end);
}

// Replaces $NAME and ${NAME} where NAME is set, as Python's os.path.expandvars does.
std::string ExpandVariables(const std::string& path) {
  static const Pattern kVariable(R"(\$([A-Za-z0-9_]+|\{[^}]*\}))", "a path of the hub");
  if (!IsUtf8(path)) return path;
  std::string expanded;
  size_t done = 0;
  while (const auto match = kVariable.Find(path, done)) {
    const std::string written = path.substr(match->begin, match->end - match->begin);
    const bool braced = written.ends_with('}');
    const std::string name = braced ? written.substr(2, written.size() - 3) : written.substr(1);
    expanded += path.substr(done, match->begin - done);
    expanded += FirstSet({name.c_str()}, written);
    done = match->end;
  }
  return expanded + path.substr(done);
}

fs::path PathFrom(std::initializer_list<const char*> names, const fs::path& otherwise) {
  return ExpandVariables(ExpandHome(FirstSet(names, otherwise.string())));
}

bool IsCommit(const std::string& revision) {
  return revision.size() == 40 &&
         revision.find_first_not_of("0123456789abcdef") == std::string::npos;
}

// In a shared cache, what another user wrote may be unreadable. It then counts as missing.
bool IsInCache(const fs::path& path) {
  std::error_code unreadable;
  return fs::is_regular_file(path, unreadable) && access(path.c_str(), R_OK) == 0;
}

// Empty if the listing is damaged, or in a form that we do not know.
std::optional<std::set<std::string>> FilesListedIn(const std::string& listing) {
  const auto json = TryParseJson(listing);
  if (!json.contains("files") || !json["files"].is_object()) return std::nullopt;
  std::set<std::string> files;
  for (const auto& file : json["files"].items()) files.insert(file.key());
  return files;
}

// The library's own progress bars show only on a terminal, so a notebook gets this line.
void ShowToCaller(const std::string& text) {
  if (Caller* caller = CurrentCaller()) caller->TakeProgress(text, 0);
}

}  // namespace

fs::path HubCacheFolder() {
  const fs::path caches = FirstSet({"XDG_CACHE_HOME"}, "~/.cache");
  const fs::path home = PathFrom({"HF_HOME"}, caches / "huggingface");
  return PathFrom({"HF_HUB_CACHE", "HUGGINGFACE_HUB_CACHE"}, home / "hub");
}

bool HubIsOffline() {
  const std::string value = Lowercase(FirstSet({"HF_HUB_OFFLINE", "TRANSFORMERS_OFFLINE"}));
  return value == "1" || value == "true" || value == "yes" || value == "on";
}

HubSnapshot::HubSnapshot(const std::string& name) {
  const size_t at = name.find('@');
  id_ = name.substr(0, at);
  if (at != std::string::npos) revision_ = name.substr(at + 1);
  folder_ = HubCacheFolder() / ("models--" + ReplaceAll(id_, "/", "--"));
  if (IsCommit(revision_)) {
    commit_ = revision_;
  } else if (const fs::path ref = folder_ / "refs" / revision_; IsInCache(ref)) {
    commit_ = Trim(ReadFile(ref));
  }
  for (const char* kind : {"listings", "trees"}) {
    const fs::path path = folder_ / kind / (commit_ + ".json");
    if (!listing_ && IsInCache(path)) listing_ = FilesListedIn(ReadFile(path));
  }
}

std::optional<fs::path> HubSnapshot::Cached(const std::string& file) const {
  fs::path path = folder_ / "snapshots" / commit_ / file;
  if (commit_.empty() || !fs::is_regular_file(path)) return std::nullopt;
  return path;
}

bool HubSnapshot::Has(const std::string& file) const {
  return listing_ && listing_->contains(file);
}

bool HubSnapshot::Lacks(const std::string& file) const {
  if (listing_) return !listing_->contains(file);
  return !commit_.empty() && IsInCache(folder_ / ".no_exist" / commit_ / file);
}

void HubSnapshot::Download(const std::vector<Strings>& files, bool quiet) {
  const Json request{{"repository", id_}, {"revision", revision_},      {"commit", commit_},
                     {"files", files},    {"folder", folder_.string()}, {"quiet", quiet}};
  if (!quiet) ShowToCaller("downloading " + id_);
  PythonChild child("downloads", DumpJson(request), "download " + id_);
  while (const std::optional<std::string> line = child.NextLine()) {
    const Json reply = ParseJson(*line, "the reply of a download");
    if (reply.contains("failure")) throw std::runtime_error(reply["failure"].get<std::string>());
    commit_ = reply.at("commit");
    listing_ = FilesListedIn(*line);
    has_asked_ = true;
  }
  ShowToCaller("");
}

}  // namespace decodelab
