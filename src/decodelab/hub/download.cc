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
// The lengths of hashes in hexadecimal.
constexpr size_t kSha256Digits = 64;
constexpr size_t kSha1Digits = 40;

bool IsTransient(const HttpResponse& response) {
  return !response.error.empty() || response.status == 408 || response.status == 429 ||
         response.status >= 500;
}

[[noreturn]] void GiveUp(const std::string& url, const HttpResponse& response) {
  if (response.status == 401 || response.status == 403) {
    Refuse("{} answered {}: check the model's name, and set HF_TOKEN if it is private", url,
           response.status);
  }
  const std::string reason =
      response.error.empty() ? fmt::format("status {}", response.status) : response.error;
  throw std::runtime_error(fmt::format(
      "cannot download {}: {}. Run the command again to resume, or name a local folder as `model`",
      url, reason));
}

// Waits twice as long after each failure, or as long as the server asks. Throws after the last
// attempt.
void BackOff(int failures, const std::string& url, const HttpResponse& response) {
  if (failures >= kAttempts) GiveUp(url, response);
  const double asked = ParseNumber(response.Header("retry-after")).value_or(0);
  const double seconds = std::clamp(asked, 0.125 * (1 << failures), 300.0);
  const Stopwatch clock;
  while (clock.seconds() < seconds) {
    std::this_thread::sleep_for(std::chrono::milliseconds(25));
    ThrowIfInterrupted();
  }
}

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

// For a large file the hub redirects to storage, and describes the file in the redirect's
// X-Linked headers. For a small one the usual headers describe it.
RemoteFile DescribeFromHeaders(const std::string& url, const HttpResponse& response) {
  std::string etag = response.HeaderIncludingRedirects("x-linked-etag");
  if (etag.empty()) etag = response.Header("etag");
  if (etag.starts_with("W/")) etag.erase(0, 2);
  std::erase(etag, '"');

  std::string length = response.HeaderIncludingRedirects("x-linked-size");
  if (length.empty()) length = response.Header("content-length");
  const double size = std::clamp(ParseNumber(length).value_or(-1), -1.0, 1e18);

  return {.url = url,
          .commit = response.HeaderIncludingRedirects("x-repo-commit"),
          .etag = etag,
          .size = static_cast<int64_t>(size)};
}

}  // namespace

std::optional<RemoteFile> Downloader::Describe(const std::string& url) const {
  for (int failures = 1;; ++failures) {
    const HttpResponse response = Http({.url = url, .token = token_});
    if (response.status == 404) return std::nullopt;
    if (response.status == 200 && response.error.empty()) return DescribeFromHeaders(url, response);
    if (!IsTransient(response)) GiveUp(url, response);
    BackOff(failures, url, response);
  }
}

void Downloader::Fetch(const RemoteFile& remote, const fs::path& to) const {
  const fs::path partial = to.string() + ".incomplete";
  Progress progress("downloading " + fs::path(remote.url).filename().string(), "MB",
                    static_cast<double>(remote.size) / 1e6, quiet_);
  int64_t most_received = 0;
  int failures = 0;
  int mismatches = 0;
  while (true) {
    std::ofstream out(partial, std::ios::binary | std::ios::app);
    if (!out) Refuse("cannot write {}; set HF_HOME to a writable folder", partial.string());
    auto received = static_cast<int64_t>(fs::file_size(partial));
    HttpResponse response{.status = 200};
    if (remote.size < 0 || received < remote.size) {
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
          throw std::system_error(errno, std::generic_category(), "cannot write " + to.string());
        }
        received += std::ssize(bytes);
        progress.Update(static_cast<double>(received) / 1e6);
      };
      response = Http({.url = remote.url, .token = token_, .from = received, .receive = receive});
    }
    out.close();
    if (IsTransient(response)) {
      // Failures count only since the last progress, so a download that keeps advancing goes on.
      if (received > most_received) {
        most_received = received;
        failures = 0;
      }
      ++failures;
      BackOff(failures, remote.url, response);
      continue;
    }
    // Status 416 means that no bytes are left to send. The check below tells if the file is whole.
    if (response.status >= 300 && response.status != 416) GiveUp(remote.url, response);
    if (Matches(remote, partial)) break;
    fs::remove(partial);
    ++mismatches;
    if (mismatches == 2) GiveUp(remote.url, {.error = "it does not match its size or hash"});
  }
  fs::rename(partial, to);
}

}  // namespace decodelab
