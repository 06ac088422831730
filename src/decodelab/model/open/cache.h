// One repository's folder in the cache, laid out as huggingface_hub lays it out:
//
//   blobs/ETAG               the contents of a file
//   snapshots/COMMIT/FILE    a link to them
//   .no_exist/COMMIT/FILE    an empty mark that the commit has no such file
//   refs/REVISION            the commit of a branch or a tag
#pragma once

#include <filesystem>
#include <string>

#include "decodelab/model/open/download.h"

namespace decodelab {

// A commit or an ETag from a server becomes a file name only if it passes this check, so that it
// cannot name a path outside the cache.
bool IsHex(const std::string& text);

class RepositoryCache {
 public:
  explicit RepositoryCache(const std::string& id);

  [[nodiscard]] std::filesystem::path Ref(const std::string& revision) const;
  [[nodiscard]] std::filesystem::path Snapshot(const std::string& commit) const;
  [[nodiscard]] bool IsReadOnly() const;

  [[nodiscard]] bool IsMarkedAbsent(const std::string& commit, const std::string& file) const;
  // Does nothing if the cache cannot be written, since the mark only saves a request.
  void MarkAbsent(const std::string& commit, const std::string& file) const;

  // Makes `file` of the snapshot hold `remote`, which is downloaded unless its blob is here.
  void Add(HubClient& client, const RemoteFile& remote, const std::string& commit,
           const std::string& file, bool quiet) const;

 private:
  std::filesystem::path folder_;
};

}  // namespace decodelab
