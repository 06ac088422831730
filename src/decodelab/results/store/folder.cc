#include "decodelab/results/store/folder.h"

#include <algorithm>
#include <vector>

#include "decodelab/base/errors.h"
#include "decodelab/base/hash.h"
#include "decodelab/base/json.h"
#include "decodelab/results/store/store.h"

namespace decodelab {

bool IsOurManifest(const fs::path& path) {
  if (!fs::is_regular_file(path)) return false;
  const Json manifest = TryParseJson(ReadFile(path));
  if (!manifest.is_object() || manifest.value("program", Json()) != "decodelab") return false;
  const Json version = manifest.value("format_version", Json());
  if (version > kFormatVersion) {
    Refuse(
        "{} has format {}, so a later decodelab wrote it; upgrade to read it. If none did, the "
        "file is damaged: delete it",
        path.string(), DumpJson(version));
  }
  return true;
}

ResultsFolder::ResultsFolder(fs::path path) : path_(std::move(path)) {
  for (fs::path above = fs::absolute(path_); !fs::is_directory(above);
       above = above.parent_path()) {
    if (fs::exists(above)) {
      Refuse("{} is a file, so results cannot go in {}", above.string(), path_.string());
    }
  }
  if (!fs::exists(path_)) return;
  // Another process may be filling the folder just now. It is tested for being empty first and for
  // results afterwards, so that it passes one of the two tests.
  const bool empty = std::ranges::all_of(fs::directory_iterator(path_), [](const auto& entry) {
    return entry.path().filename() == "store" && entry.is_directory() && fs::is_empty(entry);
  });
  if (IsOurManifest(manifest()) || empty || fs::is_directory(sets())) return;
  if (fs::exists(experiment()) && fs::exists(samples())) {
    Refuse(
        "{} is missing or damaged, and there is no store to make it from; restore it from a copy, "
        "or analyse samples.jsonl as a file of texts",
        manifest().string());
  }
  Refuse("{} holds something other than decodelab's results; choose a new folder with --out",
         path_.string());
}

FileLock ResultsFolder::Lock() const {
  for (const fs::path& part : {sets(), indexes(), invocations(), tokenizers()}) {
    std::error_code error;
    fs::create_directories(part, error);
    if (error == std::errc::no_space_on_device) throw std::system_error(error, path_.string());
    if (error) Refuse("cannot make {}: {}; choose another --out", path_.string(), error.message());
  }
  return FileLock(store() / "lock");
}

fs::path ResultsFolder::SetAside(const fs::path& file) const {
  fs::path kept = changed() / fmt::format("{}-{:.12}{}", file.stem().string(),
                                          Hasher().File(file).Hex(), file.extension().string());
  fs::create_directories(changed());
  fs::rename(file, kept);
  return kept;
}

void ResultsFolder::RemoveWorkInProgress(const std::string& experiment) const {
  for (const fs::path& folder : {sequences(), queues()}) {
    std::error_code error;  // The folder may be missing, and it stays unless it is empty.
    const std::vector<fs::path> files(fs::directory_iterator(folder, error), {});
    for (const fs::path& file : files) {
      const bool is_own = file.filename().string().starts_with(experiment);
      if (is_own && !AppendOnlyFile::IsOpen(file)) fs::remove(file);
    }
    fs::remove(folder, error);
  }
}

void ResultsFolder::RemoveUnfinishedFiles() const {
  std::vector<fs::path> paths(fs::directory_iterator(path_), {});
  std::error_code missing;
  paths.insert(paths.end(), fs::directory_iterator(figures(), missing), {});
  paths.insert(paths.end(), fs::recursive_directory_iterator(store()), {});
  for (const fs::path& path : paths) {
    if (IsUnfinishedFile(path) && IsAbandoned(path)) fs::remove_all(path);
  }
}

}  // namespace decodelab
