#include "decodelab/results/store/join.h"

#include <algorithm>
#include <set>

#include "decodelab/base/system/log.h"
#include "decodelab/experiment/analysis_options.h"
#include "decodelab/experiment/path_names.h"
#include "decodelab/experiment/yaml_to_json.h"
#include "decodelab/results/store/import.h"
#include "decodelab/results/store/joined_design.h"
#include "decodelab/results/store/kept_scores.h"
#include "decodelab/results/store/own_files.h"
#include "decodelab/results/store/pieces_file.h"
#include "decodelab/results/store/samples_file.h"
#include "decodelab/results/store/samples_reader.h"
#include "decodelab/results/store/saved_experiment.h"
#include "decodelab/results/store/upgrade.h"

namespace decodelab {
namespace {

struct Source {
  ResultsFolder folder;
  Manifest manifest;
  KeptScores scores{};
};

Source OpenSource(const fs::path& path) {
  if (!fs::is_directory(path)) {
    Refuse("{} {}; to compare several, give the folders that `run` wrote", path.string(),
           fs::exists(path) ? "is not a folder" : "does not exist");
  }
  const ResultsFolder folder(path);
  Source source{folder, ReadManifest(folder)};
  if (!source.manifest.texts.empty()) {
    Refuse(
        "{} holds another engine's texts. To compare such texts, put them in one file with a "
        "column `cell`",
        path.string());
  }
  if (!source.manifest.complete) {
    Refuse(
        "{0} is unfinished; run its experiment again or, if all its shards are done, run: "
        "decodelab analyze {0}",
        path.string());
  }
  if (const std::string damage = FindDamageInSampleFiles(folder, source.manifest);
      !damage.empty()) {
    Refuse("{}. Restore it from a copy or, if it has its store, run: decodelab analyze {}", damage,
           path.string());
  }
  return source;
}

// The fewest last parts of each path that tell them all apart.
Strings NamesOfFolders(std::span<const fs::path> paths) {
  std::vector<fs::path> rests;
  for (const fs::path& path : paths) {
    rests.push_back(fs::canonical(path));
    if (std::ranges::count(rests, rests.back()) > 1) Refuse("{} is given twice", path.string());
  }
  Strings names(paths.size());
  while (names[0].empty() || std::set(names.begin(), names.end()).size() < names.size()) {
    for (size_t i = 0; i < names.size(); ++i) {
      names[i] = rests[i].filename().string() + (names[i].empty() ? "" : "/") + names[i];
      rests[i] = rests[i].parent_path();
    }
  }
  return names;
}

void RefuseUnlessFree(const ResultsFolder& out, std::span<const fs::path> sources) {
  for (const fs::path& source : sources) {
    if (fs::weakly_canonical(source) == fs::weakly_canonical(out.path())) {
      Refuse("{} is one of the folders to compare; give --out a new folder", source.string());
    }
  }
  const bool is_free = fs::exists(out.experiment())
                           ? ReadSavedExperiment(out).Find(kFolders) != nullptr
                           : !fs::exists(out.manifest());
  if (!is_free) Refuse("{} holds other results; give --out a new folder", out.path().string());
}

// Empty unless one judge has scored them all.
std::string CommonJudge(const std::vector<Source>& sources, Strings& warnings) {
  std::set<std::string> judges;
  for (const Source& source : sources) {
    judges.insert(source.manifest.files ? source.manifest.files->judge : "");
  }
  if (judges.size() == 1) return *judges.begin();
  warnings.emplace_back(
      "the folders were not scored by one judge, so judge_logprob is left out; to score them all, "
      "add judge=MODEL");
  return "";
}

std::vector<Metric> CommonScores(const std::vector<Source>& sources, Strings& warnings) {
  std::vector<Metric> common;
  std::set<std::string> seen;
  for (const Source& source : sources) {
    for (const Metric& column : source.scores.columns()) {
      if (!seen.insert(column.name).second) continue;
      const auto has_it = [&](const Source& each) {
        return std::ranges::count(each.scores.columns(), column.name, &Metric::name) > 0;
      };
      if (std::ranges::all_of(sources, has_it)) {
        common.push_back(column);
      } else {
        warnings.emplace_back(
            fmt::format("only some of the folders have the score {}, so it is left out; to score "
                        "them all, add plugins=FILE",
                        column.name));
      }
    }
  }
  return common;
}

// Each option of the analysis comes from the first folder that has it.
void CopyOptions(std::span<const PartToJoin> parts, Yaml& joined, Strings& warnings) {
  for (const std::string& key : AnalysisKeys()) {
    // A folder's baseline and its question are about its own cells.
    if (key == "baseline" || key == option::kQuestion.name || key == option::kJudge.name) continue;
    const auto has_it = [&](const PartToJoin& part) {
      return part.experiment.Find(key) != nullptr;
    };
    const auto first = std::ranges::find_if(parts, has_it);
    if (first == parts.end()) continue;
    joined.Set(key, *first->experiment.Find(key));
    const auto agrees = [&](const PartToJoin& part) {
      return has_it(part) &&
             YamlToJson(*part.experiment.Find(key)) == YamlToJson(*joined.Find(key));
    };
    if (key == option::kShow.name || std::ranges::all_of(parts, agrees)) continue;
    warnings.emplace_back(fmt::format(
        "the folders differ in {}, and all are analysed with that of {}", key, first->name));
  }
}

std::string JoinedExperiment(std::span<const PartToJoin> parts, const std::string& name,
                             const std::string& judge, Strings& warnings) {
  Yaml folders{.kind = Yaml::kList};
  Yaml paths{.kind = Yaml::kMap};
  int64_t format = 1;
  for (const PartToJoin& part : parts) {
    folders.items.push_back(Yaml::Scalar(part.name, "", true));
    format = std::max(format, ReadOption(option::kFormatVersion, part.experiment));
    const Yaml* own = part.experiment.Find(kResolvedPaths);
    if (own == nullptr) continue;
    for (const Yaml& path : own->items) {
      if (paths.Find(path.key) == nullptr) paths.Set(path.key, path);
    }
  }
  Yaml joined{.kind = Yaml::kMap};
  joined.Set(std::string(option::kName.name), Yaml::Scalar(name, "", true));
  joined.Set(std::string(option::kFormatVersion.name), Yaml::Scalar(std::to_string(format)));
  joined.Set(kFolders, folders);
  CopyOptions(parts, joined, warnings);
  if (!judge.empty()) joined.Set(std::string(option::kJudge.name), Yaml::Scalar(judge, "", true));
  if (!paths.items.empty()) joined.Set(kResolvedPaths, paths);
  return EmitYaml(joined);
}

// The sets of all the sources under the numbers of the joined cells, with only these scores.
void ReadJoinedSets(const std::vector<Source>& sources, const Strings& scores, int threads,
                    const SetVisitor& visit) {
  size_t first_cell = 0;
  for (const Source& source : sources) {
    const auto renumber = [&](std::span<SavedSet> sets) {
      for (SavedSet& set : sets) set.cell += first_cell;
      visit(sets);
    };
    ReadSampleFiles(source.folder, source.manifest, threads, renumber, scores);
    first_cell += source.manifest.design.cells.size();
  }
}

// The next analysis keeps the scores that the manifest lists.
Json ListOfScores(const std::vector<Metric>& scores) {
  Json analysis{{"metrics", Json::object()}};
  for (const Metric& score : scores) AddScorerToAnalysis(score, analysis);
  return analysis;
}

void ClearEarlierJoin(const ResultsFolder& out) {
  const std::optional<Manifest> earlier = FindManifest(out);
  if (!earlier) return;
  RemoveTables(out);
  if (fs::exists(out.samples()) && !FindDamageInSampleFiles(out, *earlier).empty()) {
    Notify(fmt::format("{} may have been edited, and is kept as {}", out.samples().string(),
                       out.SetAside(out.samples()).string()));
  }
  if (earlier->experiment == HashSavedExperiment(out)) fs::remove(out.experiment());
}

}  // namespace

void JoinFolders(std::span<const fs::path> paths, const ResultsFolder& out, const Keys& keys,
                 int threads) {
  std::vector<Source> sources;
  for (const fs::path& path : paths) sources.push_back(OpenSource(path));
  const Strings names = NamesOfFolders(paths);
  RefuseUnlessFree(out, paths);

  Strings warnings;  // The analysis shows them.
  const std::string judge = CommonJudge(sources, warnings);
  std::vector<PartToJoin> parts;
  std::set<std::string> origins;
  for (Source& source : sources) {
    parts.push_back({names[parts.size()], ReadSavedExperiment(source.folder),
                     RebuildIndex(source.folder, threads)});
    UpgradeForAnalysis(parts.back().index, parts.back().experiment, /*was_edited=*/false,
                       keys.registry());
    // The manifest has the models by name, and not by path.
    parts.back().index.models = FindManifest(source.folder).value().models;
    source.scores =
        KeptScores(source.folder, source.manifest, keys.registry(), /*keeps_judge=*/false, threads);
    if (source.manifest.files) {
      origins.insert(source.manifest.files->origins.begin(), source.manifest.files->origins.end());
    }
  }
  const std::vector<Metric> scores = CommonScores(sources, warnings);
  Strings score_names;
  for (const Metric& score : scores) score_names.push_back(score.name);
  if (!judge.empty()) score_names.emplace_back(kJudgeColumn);

  SetIndex index = JoinIndexes(parts, keys);
  index.name = (fs::weakly_canonical(out.path()) / "").parent_path().filename();
  const std::string experiment = JoinedExperiment(parts, index.name, judge, warnings);
  index.experiment = HashExperiment(experiment);
  index.reading_warnings = warnings;

  const FileLock lock = out.Lock();
  ClearEarlierJoin(out);
  SaveExperiment(out, experiment, "");
  for (const Source& source : sources) CopyPieces(source.folder, source.manifest.models, out);
  const SetSource sets = [&](const SetVisitor& visit) {
    ReadJoinedSets(sources, score_names, threads, visit);
  };
  SampleFiles files = WriteSampleFiles(out, index, StoreReader(out.sets()), sets, threads);
  files.origins.assign(origins.begin(), origins.end());
  files.judge = judge;
  WriteManifest(out, index, files, /*complete=*/true);
  RecordAnalysis(out, ListOfScores(scores));
}

}  // namespace decodelab
