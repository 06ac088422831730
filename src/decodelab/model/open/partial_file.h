// The file that a download grows in.
#pragma once

#include <filesystem>
#include <vector>

namespace decodelab {

// On many clusters a lock holds within one node only, so each download writes a file of its own.
// One that stops in good order leaves it as BLOB.incomplete, for the next to take.
class PartialFile {
 public:
  // Starts with what earlier downloads of `blob` received.
  explicit PartialFile(std::filesystem::path blob);
  PartialFile(const PartialFile&) = delete;
  PartialFile& operator=(const PartialFile&) = delete;
  ~PartialFile();

  [[nodiscard]] const std::filesystem::path& path() const { return path_; }
  // Renames it, and removes the partial files of the other downloads of the blob.
  void Finish(const std::filesystem::path& to) const;

 private:
  [[nodiscard]] std::filesystem::path handed_over() const;
  // Of downloads that are running, and of those that were killed. Nothing tells them apart.
  [[nodiscard]] std::vector<std::filesystem::path> FilesOfOthers() const;

  std::filesystem::path blob_;
  std::filesystem::path path_;
};

}  // namespace decodelab
