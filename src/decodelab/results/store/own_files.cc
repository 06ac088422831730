#include "decodelab/results/store/own_files.h"

#include "decodelab/api/pattern.h"
#include "decodelab/base/strings.h"
#include "decodelab/base/system/log.h"
#include "decodelab/results/store/manifest.h"

namespace decodelab {
namespace {

constexpr std::string_view kFigures = "figures/";

// As analysis/figures.py names them, after a metric that is in this summary.csv.
bool IsNamedLikeOurFigure(std::string_view name, const std::string& summary) {
  static const Pattern kFigure(R"((?x) ^
      (?: spread-.+ | quality-diversity
        | (?: difference- )? ( .+? ) (?: -against-(?:k|rows|tokens) )? )
      \. (?: svg | pdf ) \z)",
                               "figures");
  const std::optional<Pattern::Capture> found = kFigure.FindCapture(name);
  if (!found) return false;
  const auto [begin, end] = found->group;
  const std::string_view metric = name.substr(begin, end - begin);
  return metric.empty() || summary.find(fmt::format(",{},", metric)) != std::string::npos ||
         summary.find(fmt::format(",{}_at_", metric)) != std::string::npos;
}

// For a folder whose manifest has no list: the files that may be ours, each with an empty hash.
OwnFiles GuessOwnFiles(const ResultsFolder& folder) {
  OwnFiles files;
  for (const char* name : {"per_prompt.csv", "summary.csv", "comparisons.csv", "estimates.csv",
                           "estimates_per_repeat.csv", "efficiency.csv", "findings.txt",
                           "findings.json", "report.html"}) {
    files[name] = "";
  }
  // The first release wrote none of these, so a user may have a file of their own by that name.
  for (const auto& [name, sign] : {std::pair{"answers.csv", ",estimate,lower_bound,upper_bound,"},
                                   {"equal_cost.csv", ",baseline_k,rows,baseline_rows,"},
                                   {"selected.jsonl", R"(,"selector":")"},
                                   {"table.tex", "Written by decodelab"},
                                   {"table.md", "Written by decodelab"}}) {
    if (ReadFirstLine(folder / name).find(sign) != std::string::npos) files[name] = "";
  }
  std::error_code missing;
  const std::string summary =
      fs::exists(folder / "summary.csv") ? ReadFile(folder / "summary.csv") : "";
  for (const fs::path& path : fs::directory_iterator(folder.path() / kFigures, missing)) {
    const std::string name = path.filename();
    if (IsUtf8(name) && IsNamedLikeOurFigure(name, summary)) {
      files[std::string(kFigures) + name] = "";
    }
  }
  return files;
}

// A folder may come from anyone, so its list must not lead out of it.
bool IsPlaceOfOurs(std::string_view name) {
  if (name.starts_with(kFigures)) name.remove_prefix(kFigures.size());
  return name.find('/') == std::string_view::npos;
}

void RemoveOwnFiles(const ResultsFolder& folder) {
  std::optional<OwnFiles> files = FindOwnFiles(folder);
  if (!files) files = GuessOwnFiles(folder);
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
  if (!fs::is_symlink(folder / "figures")) fs::remove(folder / "figures", not_empty);
}

}  // namespace

void RemoveTables(const ResultsFolder& folder) {
  RemoveOwnFiles(folder);
  RecordOwnFiles(folder, {});
}

void RemoveSamples(const ResultsFolder& folder) {
  RemoveTables(folder);
  fs::remove(folder.samples());
  fs::remove(folder.prompts());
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
  RecordOwnFiles(folder_, files);  // First, so that a crash leaves no table that is not listed.
  for (const fs::path& table : tables) fs::rename(table, folder_ / table.filename());
}

}  // namespace decodelab
