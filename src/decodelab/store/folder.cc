#include "decodelab/store/folder.h"

#include <algorithm>
#include <fstream>
#include <vector>

#include "decodelab/base/errors.h"
#include "decodelab/base/json.h"
#include "decodelab/store/store.h"
#include "decodelab/system/log.h"

namespace decodelab {
namespace {

// Throws if a later release wrote it.
bool IsOurManifest(const fs::path& path) {
  if (!fs::is_regular_file(path)) return false;
  const Json manifest = Json::parse(ReadFile(path), nullptr, /*allow_exceptions=*/false);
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

bool FirstLineHolds(const fs::path& path, std::string_view text) {
  std::ifstream file(path);
  std::string line;
  return std::getline(file, line) && line.find(text) != std::string::npos;
}

}  // namespace

ResultsFolder::ResultsFolder(fs::path path) : path_(std::move(path)) {
  for (fs::path above = fs::absolute(path_); !fs::is_directory(above);
       above = above.parent_path()) {
    if (fs::exists(above)) {
      Refuse("{} is a file, so results cannot go in {}", above.string(), path_.string());
    }
  }
  if (!fs::exists(path_)) return;
  // Another process may be making the folder just now, so this is looked at first, and the signs of
  // results afterwards.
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

void ResultsFolder::RemoveSamples() const {
  RemoveTables();
  fs::remove(samples());
  fs::remove(prompts());
}

void ResultsFolder::RemoveTables() const {
  for (const char* name : {"per_prompt.csv", "summary.csv", "comparisons.csv", "estimates.csv",
                           "estimates_per_repeat.csv", "efficiency.csv", "findings.txt",
                           "findings.json", "report.html"}) {
    fs::remove(path_ / name);
  }
  // The first release wrote none of these, so a user may have a file of their own by that name.
  for (const auto& [name, columns] :
       {std::pair{"answers.csv", ",estimate,lower_bound,upper_bound,"},
        {"equal_cost.csv", ",baseline_k,rows,baseline_rows,"},
        {"selected.jsonl", R"(,"selector":")"}}) {
    if (FirstLineHolds(path_ / name, columns)) fs::remove(path_ / name);
  }
  for (const char* name : {"table.tex", "table.md"}) {
    if (FirstLineHolds(path_ / name, "Written by decodelab")) fs::remove(path_ / name);
  }
  std::error_code ignored;
  for (const auto& entry : fs::directory_iterator(path_ / "figures", ignored)) {
    const fs::path extension = entry.path().extension();
    if (extension == ".svg" || extension == ".pdf") fs::remove(entry.path());
  }
  fs::remove(path_ / "figures", ignored);  // Unless the user keeps something else there.
}

void ResultsFolder::SetAside(const std::string& name) const {
  if (!fs::exists(path_ / name)) return;
  const fs::path kept = changed() / (UniqueName() + '-' + name);
  fs::create_directories(changed());
  fs::rename(path_ / name, kept);
  Warn(fmt::format("decodelab now writes {}, so the file that was there is kept as {}",
                   (path_ / name).string(), kept.string()));
}

void ResultsFolder::RemoveUnfinishedFiles() const {
  std::vector<fs::path> paths(fs::directory_iterator(path_), {});
  std::error_code missing;
  paths.insert(paths.end(), fs::directory_iterator(path_ / "figures", missing), {});
  paths.insert(paths.end(), fs::recursive_directory_iterator(store()), {});
  for (const fs::path& path : paths) {
    if (IsUnfinishedFile(path)) fs::remove(path);
  }
}

}  // namespace decodelab
