// Fetching files over HTTP from a model hub.
#pragma once

#include <cstdint>
#include <filesystem>
#include <optional>
#include <string>

namespace decodelab {

struct RemoteFile {
  std::string url;
  std::string commit{};  // Of the repository; empty if the server does not say.
  std::string etag{};    // A SHA-256 if it has 64 digits, and a Git blob id if it has 40.
  int64_t size = -1;     // In bytes; -1 if the server does not say.
};

// Transient failures are retried with back-off. The token goes only to the origin of the URL
// given, never to one that a redirect names.
class Downloader {
 public:
  Downloader(std::string token, bool quiet) : token_(std::move(token)), quiet_(quiet) {}

  // Empty if there is no such file.
  [[nodiscard]] std::optional<RemoteFile> Describe(const std::string& url) const;
  // Resumes from `to`.incomplete, and renames that once it matches the size and hash.
  void Fetch(const RemoteFile& remote, const std::filesystem::path& to) const;

 private:
  std::string token_;
  bool quiet_;
};

}  // namespace decodelab
