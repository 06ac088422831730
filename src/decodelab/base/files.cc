#include "decodelab/base/files.h"

#include <fcntl.h>
#include <sys/file.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <atomic>
#include <cerrno>
#include <chrono>
#include <climits>
#include <csignal>
#include <cstdlib>
#include <cstring>
#include <fstream>
#include <random>
#include <system_error>

#include "decodelab/base/errors.h"
#include "decodelab/base/strings.h"

namespace decodelab {
namespace {

constexpr size_t kChunk = 1 << 20;

std::atomic<bool> has_read_pipe = false;

[[noreturn]] void FailToRead(const fs::path& path) {
  Refuse("cannot read {}: {}", path.string(), std::generic_category().message(errno));
}

[[noreturn]] void FailToWrite(const fs::path& path) {
  const int error = errno;
  if (error == EACCES || error == ENOENT || error == EROFS || error == ENOTDIR || error == EISDIR) {
    Refuse("cannot write {}: {}", path.string(), std::generic_category().message(error));
  }
  throw std::system_error(error, std::generic_category(), "cannot write " + path.string());
}

void WriteAll(int descriptor, std::string_view bytes, const fs::path& path) {
  while (!bytes.empty()) {
    const ssize_t written = write(descriptor, bytes.data(), bytes.size());
    if (written < 0 && errno == EINTR) continue;
    if (written < 0) FailToWrite(path);
    bytes.remove_prefix(written);
  }
}

// A new name survives a power cut only once the folder that holds it is synced too.
void SyncFolderOf(const fs::path& path) {
  const int folder = open(fs::absolute(path).parent_path().c_str(), O_RDONLY | O_CLOEXEC);
  if (folder < 0) return;
  fsync(folder);
  close(folder);
}

std::ifstream Open(const fs::path& path) {
  if (fs::is_directory(path)) Refuse("cannot read {}: it is a folder, not a file", path.string());
  std::ifstream in(path, std::ios::binary);
  if (!in) FailToRead(path);
  if (fs::is_other(path)) has_read_pipe = true;
  return in;
}

// How the names of this machine's unfinished files end.
std::string EndingOfUnfinished() {
  std::array<char, HOST_NAME_MAX + 1> host{};
  gethostname(host.data(), HOST_NAME_MAX);
  return fmt::format("@{}.unfinished", host.data());
}

}  // namespace

std::string ReadFile(const fs::path& path, size_t limit) {
  std::ifstream in = Open(path);
  std::error_code not_regular;
  const uintmax_t size = fs::file_size(path, not_regular);
  const auto check = [&](uintmax_t bytes) {
    if (bytes <= limit) return;
    Refuse("{} is larger than the limit of {}iB", path.string(),
           FormatBytes(static_cast<int64_t>(limit)));
  };
  std::string bytes;
  if (!not_regular) {
    check(size);
    bytes.reserve(size + kChunk);
  }
  while (in) {
    const size_t have = bytes.size();
    bytes.resize(have + kChunk);
    in.read(&bytes[have], kChunk);
    bytes.resize(have + in.gcount());
    check(bytes.size());
  }
  if (in.bad()) FailToRead(path);
  return bytes;
}

bool HasReadPipe() { return has_read_pipe; }

std::string ReadFirstLine(const fs::path& path) {
  std::ifstream in(path);
  std::string line;
  std::getline(in, line);
  return line;
}

void ForEachLine(const fs::path& path, const std::function<void(std::string_view, size_t)>& visit) {
  std::ifstream in = Open(path);
  size_t number = 0;
  for (std::string line; std::getline(in, line);) visit(line, ++number);
  if (in.bad()) FailToRead(path);
}

InputFile::InputFile(fs::path path)
    : path_(std::move(path)), descriptor_(open(path_.c_str(), O_RDONLY | O_CLOEXEC)) {
  if (descriptor_ < 0) FailToRead(path_);
  size_ = lseek(descriptor_, 0, SEEK_END);
}

InputFile::~InputFile() { close(descriptor_); }

void InputFile::Read(uint64_t offset, std::span<std::byte> into) const {
  while (!into.empty()) {
    const ssize_t got = pread(descriptor_, into.data(), into.size(), static_cast<off_t>(offset));
    if (got < 0 && errno == EINTR) continue;
    if (got < 0) FailToRead(path_);
    if (got == 0) Refuse("{} is cut short at byte {}", path_.string(), offset);
    into = into.subspan(got);
    offset += got;
  }
}

std::string InputFile::Read(uint64_t offset, size_t length) const {
  std::string bytes(length, '\0');
  Read(offset, std::as_writable_bytes(std::span(bytes)));
  return bytes;
}

AtomicFile::AtomicFile(fs::path path)
    : path_(std::move(path)),
      temporary_(UnfinishedPath(path_.parent_path())),
      descriptor_(open(temporary_.c_str(), O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0666)) {
  if (descriptor_ < 0) FailToWrite(path_);
}

AtomicFile::~AtomicFile() {
  close(descriptor_);
  unlink(temporary_.c_str());
}

void AtomicFile::Write(std::string_view bytes) {
  if (buffer_.size() + bytes.size() < kChunk) {
    buffer_ += bytes;
    return;
  }
  WriteAll(descriptor_, buffer_, path_);
  buffer_.clear();
  WriteAll(descriptor_, bytes, path_);
}

void AtomicFile::Commit() {
  WriteAll(descriptor_, buffer_, path_);
  buffer_.clear();
  if (fsync(descriptor_) != 0) FailToWrite(path_);
  if (rename(temporary_.c_str(), path_.c_str()) != 0) FailToWrite(path_);
  SyncFolderOf(path_);
}

void WriteFile(const fs::path& path, std::string_view bytes) {
  AtomicFile file(path);
  file.Write(bytes);
  file.Commit();
}

void CopyFile(const fs::path& from, const fs::path& to) {
  const InputFile source(from);
  AtomicFile copy(to);
  for (uint64_t at = 0; at < source.size(); at += kChunk) {
    copy.Write(source.Read(at, std::min<uint64_t>(kChunk, source.size() - at)));
  }
  copy.Commit();
}

fs::path UnfinishedPath(const fs::path& folder) {
  return folder / fmt::format(".{}-{}{}", UniqueName(), getpid(), EndingOfUnfinished());
}

bool IsUnfinishedFile(const fs::path& path) {
  return path.filename().string().starts_with('.') && path.extension() == ".unfinished";
}

bool IsAbandoned(const fs::path& unfinished) {
  const std::string name = unfinished.filename();
  if (name.ends_with(EndingOfUnfinished())) {
    const std::string process = Split(Split(name, '@')[0], '-').back();
    const auto id = static_cast<pid_t>(std::strtol(process.c_str(), nullptr, 10));
    if (kill(id, 0) != 0 && errno == ESRCH) return true;
  }
  std::error_code gone;
  const fs::file_time_type changed = fs::last_write_time(unfinished, gone);
  return !gone && fs::file_time_type::clock::now() - changed > std::chrono::days(1);
}

std::string UniqueName() {
  std::random_device entropy;
  const auto now = std::chrono::system_clock::now().time_since_epoch();
  return fmt::format("{:016x}-{:08x}{:08x}", std::chrono::nanoseconds(now).count(), entropy(),
                     entropy());
}

AppendOnlyFile::AppendOnlyFile(fs::path path)
    : path_(std::move(path)),
      descriptor_(open(path_.c_str(), O_WRONLY | O_CREAT | O_EXCL | O_APPEND | O_CLOEXEC, 0666)) {
  if (descriptor_ < 0) FailToWrite(path_);
  // The lock only tells IsOpen that the file is in use, so it does no harm if it fails.
  flock(descriptor_, LOCK_EX);
  SyncFolderOf(path_);
}

AppendOnlyFile::~AppendOnlyFile() {
  if (empty()) unlink(path_.c_str());
  close(descriptor_);
}

void AppendOnlyFile::Append(std::string_view bytes) {
  try {
    WriteAll(descriptor_, bytes, path_);
    if (fsync(descriptor_) != 0) FailToWrite(path_);
  } catch (...) {
    std::error_code ignored;
    fs::resize_file(path_, size_, ignored);
    throw;
  }
  size_ += std::ssize(bytes);
}

bool AppendOnlyFile::IsOpen(const fs::path& path) {
  const int descriptor = open(path.c_str(), O_RDONLY | O_CLOEXEC);
  if (descriptor < 0) return false;
  const bool locked = flock(descriptor, LOCK_SH | LOCK_NB) != 0 && errno == EWOULDBLOCK;
  close(descriptor);
  return locked;
}

FileLock::FileLock(const fs::path& path)
    : descriptor_(open(path.c_str(), O_RDWR | O_CREAT | O_CLOEXEC, 0666)) {
  if (descriptor_ < 0) FailToWrite(path);
  // Only SIGINT and SIGTERM are caught, so nothing else cuts this wait short.
  if (flock(descriptor_, LOCK_EX) != 0 && errno == EINTR) {
    close(descriptor_);
    throw Interrupted();
  }
}

FileLock::~FileLock() { close(descriptor_); }

}  // namespace decodelab
