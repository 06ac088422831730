#include "decodelab/results/store/upgrade.h"

#include <algorithm>
#include <cmath>

#include "decodelab/api/pattern.h"
#include "decodelab/base/strings.h"
#include "decodelab/experiment/upgrade.h"
#include "decodelab/results/store/samples_reader.h"
#include "decodelab/results/store/saved_experiment.h"
#include "decodelab/results/store/stored_sets.h"

namespace decodelab {
namespace {

// Every later format saves the experiment's name in its index.
bool IsOfFormat1(const SetIndex& index) { return index.name.empty() && !index.is_rebuilt(); }

// Manifests and indexes describe these in the same way. `emplace` keeps a key that is there.
void UpgradeCellsAndModels(Json& json) {
  for (Json& cell : json.at("cells")) {
    const Json settings = cell.at("settings");
    cell.emplace("users_code", Json::array());
    cell.emplace("is_chat", settings.value("chat", Json()) == true);
    cell.emplace("stops", settings.value("stop", Json::array()));
  }
  if (!json.contains("models")) return;  // Another engine's texts have none.
  for (Json& model : json.at("models")) model.emplace("pieces_hash", "");
}

// Format 1 did not record what a cell's strategy promises. Its estimators tell part of that, and
// the strategy of the same name tells the rest, if this program has one.
void AddGuarantee(Cell& cell, const Registry& registry) {
  const Strategy* strategy = cell.FindStrategy(registry);
  const bool is_known = strategy != nullptr;
  cell.guarantee = is_known ? strategy->guarantee : Guarantee::kNone;
  cell.subsets = is_known ? strategy->subsets : Subsets::kUnknown;
  if (std::ranges::count(cell.estimators, "unordered_set") > 0) {
    cell.guarantee = Guarantee::kWithoutReplacement;
  }
}

// Whether analysis/figures.py gives this name to a figure of a metric that is in `summary`.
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

// Whether the strategy of `cell` would not have stopped at so few samples.
bool IsCutShort(const SavedSet& set, const Cell& cell) {
  if (std::ssize(set.result.samples) >= cell.columns.Get(option::kSamples) || cell.stops_early) {
    return false;
  }
  if (std::ranges::count(cell.estimators, "mean") > 0) return true;  // It draws with replacement.
  const bool searches = std::ranges::count(cell.estimators, "unordered_set") > 0 ||
                        cell.columns.Has(option::kBeamWidth.name);
  // A search gives fewer only if no more sequences exist, and then it holds all the probability.
  double mass = 0;
  for (const Sample& sample : set.result.samples) mass += std::exp(sample.sampler_logprob);
  return searches && mass < 0.999;
}

// Whether samples.jsonl can be read, and its last set is whole and is the one that should be last.
bool EndsAsItShould(const ResultsFolder& folder, const Manifest& manifest) {
  const Design& design = manifest.design;
  std::optional<SavedSet> last;
  try {
    ReadSampleFiles(folder, manifest, /*threads=*/1, [&](std::span<SavedSet> sets) {
      if (!sets.empty()) last = std::move(sets.back());
    });
  } catch (const UserError&) {
    return false;
  }
  if (last && IsCutShort(*last, design.cells[last->cell])) return false;
  if (!manifest.complete) return true;
  const Cell& cell = design.cells.back();
  if (!last || last->cell + 1 != design.cells.size() || last->repeat + 1 != cell.repeats) {
    return false;
  }
  const bool prompts_swept = cell.columns.Has(option::kPrompts.name);
  return prompts_swept || last->prompt_id == PromptsFile(folder.prompts(), design).ids().back();
}

}  // namespace

void UpgradeManifest(Json& manifest, const ResultsFolder& folder) {
  UpgradeCellsAndModels(manifest);
  const int format = manifest.at("format_version");
  if (format < 2) manifest.emplace("experiment", HashSavedExperiment(folder));
  if (format < 3) manifest.emplace("written", GuessOwnFiles(folder, format));
  manifest["format_version"] = kFormatVersion;
}

void UpgradeIndexHead(Json& head) {
  UpgradeCellsAndModels(head);
  head.emplace("name", "");
  head.emplace("reading_warnings", Json::array());
  head.emplace("planning_warnings", Json::array());
}

void UpgradeForAnalysis(SetIndex& index, Yaml& experiment, bool was_edited,
                        const Registry& registry) {
  for (Cell& cell : index.design.cells) {
    if (!cell.guarantee) AddGuarantee(cell, registry);
  }
  // A key that is ours today may have been a setting of the user's own program, and is then no
  // option of the analysis. Such a setting is a column, unless it was at its default. Format 1 had
  // none of these keys, so in a file that it wrote they are all the user's.
  const bool all_are_users = IsOfFormat1(index) && !was_edited;
  for (const Setting& key : TaskKeys()) {
    const bool is_column = std::ranges::count(index.design.columns, key.name) > 0;
    if (is_column || all_are_users) experiment.Erase(key.name);
  }
  if (IsOfFormat1(index)) index.name = ReadOption(option::kName, experiment);
}

bool HasEarlierJudgeScores(const Yaml& experiment, const Manifest& manifest) {
  // Format 2 named its judge under another key, which is not read.
  return HasEarlierFormat(experiment) && manifest.files && manifest.files->judge.empty();
}

OwnFiles GuessOwnFiles(const ResultsFolder& folder, int format) {
  Strings names{"per_prompt.csv", "summary.csv",   "comparisons.csv",
                "estimates.csv",  "findings.txt",  "estimates_per_repeat.csv",
                "efficiency.csv", "findings.json", "report.html"};
  if (format >= 2) {
    names.insert(names.end(),
                 {"answers.csv", "equal_cost.csv", "selected.jsonl", "table.tex", "table.md"});
  }
  const std::string summary =
      fs::exists(folder / "summary.csv") ? ReadFile(folder / "summary.csv") : "";
  std::error_code missing;
  for (const fs::path& path : fs::directory_iterator(folder.figures(), missing)) {
    const std::string name = path.filename();
    if (IsUtf8(name) && IsNamedLikeOurFigure(name, summary)) names.push_back("figures/" + name);
  }
  OwnFiles files;
  for (const std::string& name : names) files[name] = "";
  return files;
}

bool IsDamagedIndexOfFormat1(const SetIndex& index, const ResultsFolder& folder,
                             const Manifest& manifest) {
  // Format 1 has no checksum on its index. It is damaged if it disagrees with the manifest, and the
  // folder has no other index that the manifest describes.
  return IsOfFormat1(index) && !manifest.HasSetsOf(index) && !FindIndexOf(folder, manifest);
}

std::string FindDamageWithoutHashes(const ResultsFolder& folder, const Manifest& manifest) {
  const std::string samples = folder.samples();
  // Format 1 wrote a new manifest before it removed the samples of the experiment before. So the
  // two are known to belong together only once they have been analysed.
  if (!manifest.complete && manifest.metrics.empty()) {
    return samples + " is damaged or edited: it is not the file that manifest.json describes";
  }
  if (EndsAsItShould(folder, manifest)) return "";
  return samples + " is damaged: it or prompts.jsonl is cut short";
}

}  // namespace decodelab
