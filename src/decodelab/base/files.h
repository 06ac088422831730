// Reading files, and writing them so that a crash leaves the old one or the new one.
#pragma once

#include <cstdint>
#include <filesystem>
#include <functional>
#include <limits>
#include <span>
#include <string>
#include <string_view>

namespace decodelab {

namespace fs = std::filesystem;

// A missing or unreadable file, or one above `limit` bytes, is a UserError.
std::string ReadFile(const fs::path& path, size_t limit = std::numeric_limits<size_t>::max());
// Whether this process has read something that it could not read again.
bool HasReadPipe();
// Returns the line without its line break, or nothing if the file is missing.
std::string ReadFirstLine(const fs::path& path);
// Calls visit(line, number from 1) without holding the file in memory.
void ForEachLine(const fs::path& path, const std::function<void(std::string_view, size_t)>& visit);

// Reads at any offset, from any thread.
class InputFile {
 public:
  explicit InputFile(fs::path path);
  InputFile(const InputFile&) = delete;
  InputFile& operator=(const InputFile&) = delete;
  ~InputFile();

  [[nodiscard]] const fs::path& path() const { return path_; }
  [[nodiscard]] uint64_t size() const { return size_; }
  void Read(uint64_t offset, std::span<std::byte> into) const;
  [[nodiscard]] std::string Read(uint64_t offset, size_t length) const;

 private:
  fs::path path_;
  int descriptor_;
  uint64_t size_ = 0;
};

// Writes to a hidden file beside `path`, which Commit() syncs and renames.
class AtomicFile {
 public:
  explicit AtomicFile(fs::path path);
  AtomicFile(const AtomicFile&) = delete;
  AtomicFile& operator=(const AtomicFile&) = delete;
  ~AtomicFile();

  void Write(std::string_view bytes);
  void Commit();

 private:
  fs::path path_;
  fs::path temporary_;
  int descriptor_;
  std::string buffer_;
};

void WriteFile(const fs::path& path, std::string_view bytes);
// Copies `from` over `to`, as an AtomicFile.
void CopyFile(const fs::path& from, const fs::path& to);
// A new hidden name in `folder`, for what is being written. It names this process and machine.
fs::path UnfinishedPath(const fs::path& folder);
// Whether `path` is named like that.
bool IsUnfinishedFile(const fs::path& path);
// Whether nothing can still be writing that file: its process ran on this machine and has ended, or
// it has not changed for a day. A lock cannot tell, since some file systems keep locks to one node.
bool IsAbandoned(const fs::path& unfinished);
// A name that differs between calls, processes and machines. Such names sort by time.
std::string UniqueName();

// A new file that only grows. What Append has returned from survives a crash.
class AppendOnlyFile {
 public:
  explicit AppendOnlyFile(fs::path path);
  AppendOnlyFile(const AppendOnlyFile&) = delete;
  AppendOnlyFile& operator=(const AppendOnlyFile&) = delete;
  ~AppendOnlyFile();

  // If it fails, the file keeps none of `bytes`.
  void Append(std::string_view bytes);
  [[nodiscard]] bool empty() const { return size_ == 0; }

  // Whether some process still has `path` open as an AppendOnlyFile.
  static bool IsOpen(const fs::path& path);

 private:
  fs::path path_;
  int descriptor_;
  int64_t size_ = 0;
};

// Excludes other processes, where the file system has locks.
class FileLock {
 public:
  explicit FileLock(const fs::path& path);
  FileLock(const FileLock&) = delete;
  FileLock& operator=(const FileLock&) = delete;
  ~FileLock();

 private:
  int descriptor_;
};

}  // namespace decodelab
