#include "decodelab/model/open/environment.h"

#include <pwd.h>
#include <unistd.h>

#include <algorithm>
#include <initializer_list>
#include <system_error>

#include "decodelab/api/pattern.h"
#include "decodelab/base/errors.h"
#include "decodelab/base/files.h"
#include "decodelab/base/strings.h"
#include "decodelab/base/system/log.h"
#include "decodelab/base/system/machine.h"
#include "decodelab/base/values.h"

namespace decodelab {
namespace {

std::string FirstSet(std::initializer_list<const char*> names, std::string otherwise = "") {
  for (const char* name : names) {
    if (!Env(name).empty()) return Env(name);
  }
  return otherwise;
}

bool MeansTrue(const std::string& value) {
  const std::string word = Lowercase(value);
  return word == "1" || word == "true" || word == "yes" || word == "on";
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

fs::path HubHome() {
  const fs::path caches = FirstSet({"XDG_CACHE_HOME"}, "~/.cache");
  return PathFrom({"HF_HOME"}, caches / "huggingface");
}

// A token that was pasted often has a line break in it, which would end its header.
std::string CleanToken(std::string token) {
  std::erase(token, '\r');
  std::erase(token, '\n');
  return std::string(Trim(token));
}

}  // namespace

fs::path HubCacheFolder() {
  return PathFrom({"HF_HUB_CACHE", "HUGGINGFACE_HUB_CACHE"}, HubHome() / "hub");
}

std::string HubEndpoint() {
  std::string endpoint = FirstSet({"HF_ENDPOINT"}, "https://huggingface.co");
  while (endpoint.ends_with('/')) endpoint.pop_back();
  return endpoint;
}

HubToken ReadHubToken() {
  if (HubTokenIsDisabled()) return {};
  for (const char* name : {"HF_TOKEN", "HUGGING_FACE_HUB_TOKEN"}) {
    const std::string secret = CleanToken(Env(name));
    if (!secret.empty()) return {.secret = secret, .origin = name};
  }
  const fs::path stored = PathFrom({"HF_TOKEN_PATH"}, HubHome() / "token");
  std::error_code unreadable;
  if (!fs::exists(stored, unreadable)) return {};
  try {
    return {.secret = CleanToken(ReadFile(stored, 1 << 16)), .origin = stored.string()};
  } catch (const UserError& error) {
    // In a shared HF_HOME the file may be another user's, and a public model needs no token.
    Notify(fmt::format("{}; going on without a token", error.what()));
    return {};
  }
}

bool HubIsOffline() { return MeansTrue(FirstSet({"HF_HUB_OFFLINE", "TRANSFORMERS_OFFLINE"})); }

bool HubTokenIsDisabled() { return MeansTrue(Env("HF_HUB_DISABLE_IMPLICIT_TOKEN")); }

bool HubSymlinksAreDisabled() { return MeansTrue(Env("HF_HUB_DISABLE_SYMLINKS")); }

long HubPatienceSeconds() {
  const double seconds = ParseNumber(Env("HF_HUB_ETAG_TIMEOUT")).value_or(0);
  return seconds >= 1 ? static_cast<long>(std::min(seconds, 86400.0)) : 10;
}

}  // namespace decodelab
