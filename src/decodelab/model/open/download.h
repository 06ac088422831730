// Fetching one file over HTTP from a model hub.
#pragma once

#include <cstdint>
#include <filesystem>
#include <string>

#include "decodelab/model/open/client.h"

namespace decodelab {

struct RemoteFile {
  std::string url;
  std::string etag{};  // A SHA-256 if it has 64 digits, and a Git blob id if it has 40.
  int64_t size = -1;   // In bytes; -1 if the server does not say.
};

// From the successful answer to a HEAD request.
RemoteFile DescribeRemoteFile(const std::string& url, const HttpResponse& response);

// Goes on from what earlier attempts left beside `blob`. The file appears at `to` only once it
// matches its size and hash.
void Download(HubClient& client, const RemoteFile& remote, const std::filesystem::path& blob,
              const std::filesystem::path& to, bool quiet);

}  // namespace decodelab
