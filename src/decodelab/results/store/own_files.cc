#include "decodelab/results/store/own_files.h"

#include "decodelab/base/strings.h"
#include "decodelab/base/system/log.h"
#include "decodelab/results/store/manifest.h"
#include "decodelab/results/store/store.h"
#include "decodelab/results/store/upgrade.h"

namespace decodelab {
namespace {

constexpr std::string_view kFigures = "figures/";

// A folder may come from anyone, so its list must not lead out of it.
bool IsPlaceOfOurs(std::string_view name) {
  if (name.starts_with(kFigures)) name.remove_prefix(kFigures.size());
  return name.find('/') == std::string_view::npos;
}

void RemoveOwnFiles(const ResultsFolder& folder) {
  std::optional<OwnFiles> files = FindOwnFiles(folder);
  if (!files) files = GuessOwnFiles(folder, kFormatVersion);
  size_t unknown = 0;
  for (const auto& [name, hash] : *files) {
    const fs::path path = folder / name;
    if (!IsPlaceOfOurs(name) || !fs::is_regular_file(path)) continue;
    const bool is_figure = name.starts_with(kFigures);
    if (hash.empty()) {
      folder.SetAside(path);
      ++unknown;
    } else if (Hasher().File(path).Hex() == hash) {
      fs::remove(path);
    } else if (!is_figure && name != "table.tex" && name != "table.md") {
      Notify(fmt::format("{} is damaged or edited, and is kept as {}", path.string(),
                         folder.SetAside(path).string()));
    }
  }
  if (unknown > 0) {
    Notify(
        fmt::format("the manifest does not say whether {} of the last analysis had been edited, "
                    "so {} keeps them",
                    Count(unknown, "file"), folder.changed().string()));
  }
  std::error_code not_empty;
  if (!fs::is_symlink(folder.figures())) fs::remove(folder.figures(), not_empty);
}

}  // namespace

void RemoveTables(const ResultsFolder& folder) {
  RemoveOwnFiles(folder);
  RecordOwnFiles(folder, {});
}

NewTables::NewTables(const ResultsFolder& folder)
    : folder_(folder), path_(UnfinishedPath(folder.path())) {
  fs::create_directory(path_);
}

NewTables::~NewTables() {
  std::error_code ignored;
  fs::remove_all(path_, ignored);
}

void NewTables::Publish() const {
  RemoveOwnFiles(folder_);
  OwnFiles files;
  const std::set<fs::path> tables(fs::directory_iterator(path_), {});
  for (const fs::path& table : tables) {
    const fs::path target = folder_ / table.filename();
    if (fs::exists(target)) {
      Notify(fmt::format("decodelab writes {}, so the file that was there is kept as {}",
                         target.string(), folder_.SetAside(target).string()));
    }
    files[table.filename()] = Hasher().File(table).Hex();
  }
  // The list is saved first, so that a crash leaves no table that is not on it.
  RecordOwnFiles(folder_, files);
  for (const fs::path& table : tables) fs::rename(table, folder_ / table.filename());
}

}  // namespace decodelab
