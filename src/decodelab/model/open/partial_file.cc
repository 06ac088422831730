#include "decodelab/model/open/partial_file.h"

#include <fmt/format.h>

#include <string>
#include <system_error>
#include <utility>

#include "decodelab/base/files.h"

namespace decodelab {
namespace {

// Marks the files of single downloads as ours. Of other programs' files, only BLOB.incomplete is
// taken over or removed.
constexpr const char* kPartialMark = ".decodelab-";

uintmax_t SizeOrZero(const fs::path& path) {
  std::error_code missing;
  const uintmax_t size = fs::file_size(path, missing);
  return missing ? 0 : size;
}

}  // namespace

// Other downloads rename and remove these files at any moment, so errors here are ignored. At worst
// bytes are fetched again, and the hash is checked in any case.
PartialFile::PartialFile(fs::path blob)
    : blob_(std::move(blob)),
      path_(fmt::format("{}{}{}.incomplete", blob_.string(), kPartialMark, UniqueName())) {
  std::error_code ignored;
  fs::rename(handed_over(), path_, ignored);  // Only one of several downloads can succeed.
  fs::path longest = path_;
  for (const fs::path& other : FilesOfOthers()) {
    if (SizeOrZero(other) > SizeOrZero(longest)) longest = other;
  }
  if (longest != path_) {
    fs::copy_file(longest, path_, fs::copy_options::overwrite_existing, ignored);
  }
}

PartialFile::~PartialFile() {
  std::error_code ignored;
  if (SizeOrZero(path_) > SizeOrZero(handed_over())) {
    fs::rename(path_, handed_over(), ignored);
  } else {
    fs::remove(path_, ignored);
  }
}

void PartialFile::Finish(const fs::path& to) const {
  fs::rename(path_, to);
  std::error_code ignored;
  fs::remove(handed_over(), ignored);
  for (const fs::path& other : FilesOfOthers()) fs::remove(other, ignored);
}

fs::path PartialFile::handed_over() const { return blob_.string() + ".incomplete"; }

std::vector<fs::path> PartialFile::FilesOfOthers() const {
  const std::string start = blob_.filename().string() + kPartialMark;
  std::vector<fs::path> files;
  for (const fs::path& file : fs::directory_iterator(blob_.parent_path())) {
    if (file != path_ && file.filename().string().starts_with(start)) files.push_back(file);
  }
  return files;
}

}  // namespace decodelab
