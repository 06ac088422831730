#include "decodelab/model/open/download.h"

#include <algorithm>
#include <fstream>

#include "decodelab/base/errors.h"
#include "decodelab/base/files.h"
#include "decodelab/base/hash.h"
#include "decodelab/base/system/log.h"
#include "decodelab/base/values.h"
#include "decodelab/model/open/partial_file.h"

namespace decodelab {
namespace {

// The lengths of hashes in hexadecimal.
constexpr size_t kSha256Digits = 64;
constexpr size_t kSha1Digits = 40;

// Whether the file at `path` has the size and the hash that the server gave, where it gave them.
bool Matches(const RemoteFile& remote, const fs::path& path) {
  const uintmax_t size = fs::file_size(path);
  if (remote.size >= 0 && std::cmp_not_equal(size, remote.size)) return false;
  if (remote.etag.size() == kSha256Digits) return Hasher().File(path).Hex() == remote.etag;
  if (remote.etag.size() == kSha1Digits) {
    const std::string git_header = fmt::format("blob {}{}", size, '\0');
    return Hasher(Hasher::kSha1).Bytes(git_header).File(path).Hex() == remote.etag;
  }
  return true;
}

// One request, for the bytes that `partial` lacks.
HttpResponse ReceiveRest(HubClient& client, const RemoteFile& remote, const fs::path& partial,
                         Progress& progress) {
  std::ofstream out(partial, std::ios::binary | std::ios::app);
  if (!out) Refuse("cannot write {}; set HF_HOME to a writable folder", partial.string());
  auto received = static_cast<int64_t>(fs::file_size(partial));
  if (remote.size >= 0 && received >= remote.size) return {.status = 200};
  bool first_part = true;
  const auto receive = [&](long status, std::string_view bytes) {
    // Status 200 means that the server ignored the range, and sends the file from its start.
    if (first_part && status == 200) {
      fs::resize_file(partial, 0);
      received = 0;
    }
    first_part = false;
    out << bytes << std::flush;
    if (!out) {
      throw std::system_error(errno, std::generic_category(), "cannot write " + partial.string());
    }
    received += std::ssize(bytes);
    progress.Update(static_cast<double>(received) / 1e6);
  };
  return client.Send({.url = remote.url, .from = received, .receive = receive});
}

// As ReceiveRest, but it tries again after transient failures.
void ReceiveAll(HubClient& client, const RemoteFile& remote, const fs::path& partial,
                Progress& progress) {
  uintmax_t most_received = 0;
  int failures = 0;
  while (true) {
    const HttpResponse response = ReceiveRest(client, remote, partial, progress);
    if (!IsTransient(response)) {
      // Status 416 means that no bytes are left to send.
      if (response.status < 300 || response.status == 416) return;
      client.Explain(response).Throw(remote.url);
    }
    // Failures count only since the last progress, so a download that keeps advancing goes on.
    if (const uintmax_t received = fs::file_size(partial); received > most_received) {
      most_received = received;
      failures = 0;
    }
    ++failures;
    if (!client.WaitToRetry(failures, response)) client.Explain(response).Throw(remote.url);
  }
}

void ReceiveAndCheck(HubClient& client, const RemoteFile& remote, const fs::path& partial,
                     bool quiet) {
  Progress progress("downloading " + fs::path(remote.url).filename().string(), "MB",
                    static_cast<double>(remote.size) / 1e6, quiet);
  // The first attempt may have begun with a damaged part of an earlier one.
  for (int attempt = 0; attempt < 2; ++attempt) {
    ReceiveAll(client, remote, partial, progress);
    if (Matches(remote, partial)) return;
    fs::remove(partial);
  }
  client.Explain({.error = "it does not match its size or hash"}).Throw(remote.url);
}

}  // namespace

// For a large file the hub redirects to storage, and describes the file in the redirect's X-Linked
// headers. For a small one the usual headers may describe it.
RemoteFile DescribeRemoteFile(const std::string& url, const HttpResponse& response) {
  std::string etag = response.Header("x-linked-etag");
  if (etag.empty()) etag = response.Header("etag");
  if (etag.starts_with("W/")) etag.erase(0, 2);
  std::erase(etag, '"');

  std::string length = response.HeaderIncludingRedirects("x-linked-size");
  // The Content-Length of a redirect is that of its own body.
  if (length.empty() && response.status == 200) length = response.Header("content-length");
  const double size = std::clamp(ParseNumber(length).value_or(-1), -1.0, 1e18);

  return {.url = url, .etag = etag, .size = static_cast<int64_t>(size)};
}

void Download(HubClient& client, const RemoteFile& remote, const fs::path& blob, const fs::path& to,
              bool quiet) {
  const PartialFile partial(blob);
  try {
    ReceiveAndCheck(client, remote, partial.path(), quiet);
    partial.Finish(to);
  } catch (const Interrupted&) {
    throw;
  } catch (const std::runtime_error&) {
    // A download on another node that finishes first removes our partial file.
    if (!fs::exists(to)) throw;
    fs::remove(partial.path());
  }
}

}  // namespace decodelab
