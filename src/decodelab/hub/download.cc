#include "decodelab/hub/download.h"

#include <algorithm>
#include <fstream>
#include <thread>

#include "decodelab/base/errors.h"
#include "decodelab/base/files.h"
#include "decodelab/base/hash.h"
#include "decodelab/base/values.h"
#include "decodelab/hub/http.h"
#include "decodelab/system/interrupts.h"
#include "decodelab/system/log.h"

namespace decodelab {
namespace {

constexpr int kAttempts = 6;

bool Transient(const HttpResponse& response) {
  return !response.error.empty() || response.status == 408 || response.status == 429 ||
         response.status >= 500;
}

[[noreturn]] void GiveUp(const std::string& url, const HttpResponse& response) {
  if (response.status == 401 || response.status == 403) {
    Refuse("{} answered {}: check the model's name, and set HF_TOKEN if it is private", url,
           response.status);
  }
  throw std::runtime_error(fmt::format(
      "cannot download {}: {}. Run the command again to resume, or name a local folder as `model`",
      url, response.error.empty() ? fmt::format("status {}", response.status) : response.error));
}

void BackOff(int failures, const std::string& url, const HttpResponse& response) {
  if (failures >= kAttempts) GiveUp(url, response);
  const double asked = ParseNumber(response.Header("retry-after")).value_or(0);
  const double seconds = std::clamp(asked, 0.125 * (1 << failures), 300.0);
  for (const Stopwatch clock; clock.seconds() < seconds; ThrowIfInterrupted()) {
    std::this_thread::sleep_for(std::chrono::milliseconds(25));
  }
}

bool Matches(const RemoteFile& remote, const fs::path& path) {
  const uintmax_t size = fs::file_size(path);
  if (remote.size >= 0 && std::cmp_not_equal(size, remote.size)) return false;
  if (remote.etag.size() == 64) return Hasher().File(path).Hex() == remote.etag;
  if (remote.etag.size() != 40) return true;
  const std::string header = fmt::format("blob {}{}", size, '\0');
  return Hasher(Hasher::kSha1).Bytes(header).File(path).Hex() == remote.etag;
}

}  // namespace

std::optional<RemoteFile> Downloader::Describe(const std::string& url) const {
  for (int failures = 1;; ++failures) {
    const HttpResponse response = Http({.url = url, .token = token_});
    if (response.status == 404) return std::nullopt;
    if (Transient(response)) {
      BackOff(failures, url, response);
      continue;
    }
    if (response.status != 200) GiveUp(url, response);
    // For a large file the hub redirects, and describes the file in the headers of the redirect.
    const auto either = [&](const char* linked, const char* plain) {
      return response.Header(response.Header(linked).empty() ? plain : linked);
    };
    std::string etag = either("x-linked-etag", "etag");
    if (etag.starts_with("W/")) etag.erase(0, 2);
    std::erase(etag, '"');
    const double size = ParseNumber(either("x-linked-size", "content-length")).value_or(-1);
    return RemoteFile{url, response.Header("x-repo-commit"), etag,
                      static_cast<int64_t>(std::clamp(size, -1.0, 1e18))};
  }
}

void Downloader::Fetch(const RemoteFile& remote, const fs::path& to) const {
  const fs::path partial = to.string() + ".incomplete";
  Progress progress("downloading " + fs::path(remote.url).filename().string(), "MB",
                    static_cast<double>(remote.size) / 1e6, quiet_);
  int64_t furthest = 0;
  for (int failures = 0, mismatches = 0;;) {
    std::ofstream out(partial, std::ios::binary | std::ios::app);
    if (!out) Refuse("cannot write {}; set HF_HOME to a writable folder", partial.string());
    auto have = static_cast<int64_t>(fs::file_size(partial));
    HttpResponse response{.status = 200};
    if (remote.size < 0 || have < remote.size) {
      bool first = true;
      const auto receive = [&](long status, std::string_view bytes) {
        if (std::exchange(first, false) && status == 200) {  // The server ignored the range.
          fs::resize_file(partial, have = 0);
        }
        if (!(out << bytes).flush()) {
          throw std::system_error(errno, std::generic_category(), "cannot write " + to.string());
        }
        progress.Update(static_cast<double>(have += std::ssize(bytes)) / 1e6);
      };
      response = Http({.url = remote.url, .token = token_, .from = have, .receive = receive});
    }
    out.close();
    if (Transient(response)) {
      failures = have > furthest ? 1 : failures + 1;  // A slow but advancing download goes on.
      furthest = std::max(furthest, have);
      BackOff(failures, remote.url, response);
      continue;
    }
    if (response.status >= 300 && response.status != 416) GiveUp(remote.url, response);
    if (Matches(remote, partial)) break;
    fs::remove(partial);
    if (++mismatches == 2) GiveUp(remote.url, {.error = "it does not match its size or hash"});
  }
  fs::rename(partial, to);
}

}  // namespace decodelab
