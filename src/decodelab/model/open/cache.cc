#include "decodelab/model/open/cache.h"

#include <unistd.h>

#include <fstream>
#include <system_error>

#include "decodelab/base/errors.h"
#include "decodelab/base/files.h"
#include "decodelab/base/hash.h"
#include "decodelab/base/strings.h"
#include "decodelab/base/system/interrupts.h"
#include "decodelab/model/open/environment.h"

namespace decodelab {
namespace {

void CreateCacheFolder(const fs::path& folder) {
  std::error_code error;
  fs::create_directories(folder, error);
  if (!error) return;
  Refuse("cannot create {}: {}; set HF_HOME to a writable folder", folder.string(),
         error.message());
}

fs::path TemporaryIn(const fs::path& folder) {
  return folder / fmt::format(".{}.unfinished", UniqueName());
}

bool CanHoldSymlinks(const fs::path& folder) {
  const fs::path trial = TemporaryIn(folder);
  std::error_code error;
  fs::create_symlink(".", trial, error);
  if (error) return false;
  fs::remove(trial);
  return true;
}

}  // namespace

bool IsHex(const std::string& text) {
  return !text.empty() && text.find_first_not_of("0123456789abcdef") == std::string::npos;
}

RepositoryCache::RepositoryCache(const std::string& id)
    : folder_(HubCacheFolder() / ("models--" + ReplaceAll(id, "/", "--"))) {}

fs::path RepositoryCache::Ref(const std::string& revision) const {
  return folder_ / "refs" / revision;
}

fs::path RepositoryCache::Snapshot(const std::string& commit) const {
  return folder_ / "snapshots" / commit;
}

bool RepositoryCache::IsReadOnly() const {
  return fs::exists(folder_) && access(folder_.c_str(), W_OK) != 0;
}

bool RepositoryCache::IsMarkedAbsent(const std::string& commit, const std::string& file) const {
  std::error_code unreadable;
  return fs::is_regular_file(folder_ / ".no_exist" / commit / file, unreadable);
}

void RepositoryCache::MarkAbsent(const std::string& commit, const std::string& file) const {
  const fs::path mark = folder_ / ".no_exist" / commit / file;
  std::error_code ignored;
  fs::create_directories(mark.parent_path(), ignored);
  const std::ofstream empty(mark);
}

void RepositoryCache::Add(HubClient& client, const RemoteFile& remote, const std::string& commit,
                          const std::string& file, bool quiet) const {
  const std::string name =
      IsHex(remote.etag) ? remote.etag : Hasher().Field(remote.url).Field(remote.etag).Hex();
  const fs::path blob = folder_ / "blobs" / name;
  const fs::path entry = Snapshot(commit) / file;
  const fs::path locks = folder_.parent_path() / ".locks" / folder_.filename();
  for (const fs::path& folder : {blob.parent_path(), entry.parent_path(), locks}) {
    CreateCacheFolder(folder);
  }
  // The lock only saves a second download. All that follows is safe without it.
  const FileLock lock(locks / (name + ".lock"), ThrowIfInterrupted);
  if (fs::exists(entry)) return;

  if (HubSymlinksAreDisabled() || !CanHoldSymlinks(blob.parent_path())) {
    if (fs::exists(blob)) {
      CopyFile(blob, entry);
    } else {
      Download(client, remote, blob, entry, quiet);
    }
    return;
  }
  if (!fs::exists(blob)) Download(client, remote, blob, blob, quiet);
  // Renaming replaces a link whose blob was deleted, or one that another node has just made.
  const fs::path link = TemporaryIn(entry.parent_path());
  fs::create_symlink(blob.lexically_relative(entry.parent_path()), link);
  fs::rename(link, entry);
}

}  // namespace decodelab
