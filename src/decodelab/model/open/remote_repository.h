// Asking the hub whether a repository has a file.
#pragma once

#include <optional>
#include <string>

#include "decodelab/model/open/client.h"
#include "decodelab/model/open/download.h"

namespace decodelab {

// With neither a file nor a failure, the repository has no such file.
struct FileLookup {
  std::string url;
  std::string commit{};  // The one that the server answered for; empty if it does not say.
  std::optional<RemoteFile> file{};
  std::optional<HubFailure> failure{};
};

struct FileQuery {
  std::string file;
  std::string commit{};      // That of the files in the cache; empty if there are none.
  std::string known_file{};  // One that the commit is known to have, if any is.
  bool patient = true;       // Whether to wait for a server that is busy or cannot be reached.
};

class RemoteRepository {
 public:
  RemoteRepository(std::string id, std::string revision);

  FileLookup Look(const FileQuery& query);

  [[nodiscard]] HubClient& client() { return client_; }
  // Whether the server has shown that it serves this repository.
  [[nodiscard]] bool has_answered() const { return has_answered_; }

 private:
  [[nodiscard]] std::string Url(const std::string& revision, const std::string& file) const;
  HttpResponse Head(const std::string& url, bool patient);
  bool ServesCommit(const FileQuery& query);

  std::string id_;
  std::string revision_;
  HubClient client_;
  bool has_answered_ = false;
  std::optional<bool> serves_commit_;  // Unknown until it matters.
};

}  // namespace decodelab
