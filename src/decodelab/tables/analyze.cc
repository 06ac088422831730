#include "decodelab/tables/analyze.h"

#include <fmt/ranges.h>

#include <algorithm>

#include "decodelab/base/strings.h"
#include "decodelab/base/values.h"
#include "decodelab/experiment/document.h"
#include "decodelab/store/claim.h"
#include "decodelab/store/pieces_file.h"
#include "decodelab/store/prompts_file.h"
#include "decodelab/store/recovery.h"
#include "decodelab/store/samples_file.h"
#include "decodelab/store/samples_reader.h"
#include "decodelab/store/stored_sets.h"
#include "decodelab/system/text_file.h"

namespace decodelab {
namespace {

void WarnOfLostMetrics(const Manifest& earlier, const Registry& registry) {
  Strings lost = earlier.metrics;
  for (const Metric& metric : MetricsOfProgram(registry)) std::erase(lost, metric.name);
  if (lost.empty()) return;
  Warn(fmt::format(
      "this program lacks {} of the last analysis, so the results leave out: {}. To get them "
      "back, analyse with the program or the plug-ins that made them",
      Count(lost.size(), "metric"), fmt::join(lost, ", ")));
}

Yaml ReadSavedExperiment(const ResultsFolder& folder) {
  const fs::path path = folder.experiment();
  if (!fs::exists(path)) {
    Refuse("{} is missing; give a folder that `run` wrote, or a file of texts", path.string());
  }
  Yaml document = ParseYaml(DecodeTextFile(ReadFile(path, kMaxYamlBytes), path), path);
  if (document.kind != Yaml::kMap) {
    Refuse("{} is damaged; run the experiment again to write it anew", path.string());
  }
  return document;
}

// A key of the folder's experiment is no option of the analysis if it was a setting of the program
// that made the folder. Such a setting is a column, unless it was at its default. The first release
// had none of these keys, so in a file that it wrote they are all a user's.
AnalysisOptions ReadOptionsOfFolder(Yaml document, const Yaml& overrides, const Design& design,
                                    bool from_first_release, const Keys& keys) {
  for (const Setting& setting : TaskKeys()) {
    const bool is_column = std::ranges::count(design.columns, setting.name) > 0;
    if (is_column || from_first_release) document.Erase(setting.name);
  }
  Overlay(document, overrides);
  AnalysisOptions options = ReadAnalysisOptions(document, keys);
  options.task.show_is_saved = overrides.Find(option::kShow.name) == nullptr;
  return options;
}

std::string AnalyzeSampleFiles(const ResultsFolder& folder, const Yaml& document,
                               const Yaml& overrides, AnalyzeRequest request) {
  const std::string no_index =
      fmt::format("the index of this experiment is missing from {}, or experiment.yaml was edited",
                  folder.indexes().string());
  if (!fs::exists(folder.manifest())) {
    Refuse(
        "there is no manifest.json, and {}; run the experiment again, which keeps its finished "
        "work",
        no_index);
  }
  const Manifest manifest = ReadManifest(folder);
  const std::string damage = FindDamageInSampleFiles(folder, manifest);
  if (!damage.empty()) {
    Refuse(
        "{}, and {}. Run the experiment again, or restore the folder from a copy; `analyze FILE` "
        "reads samples as they are",
        damage, no_index);
  }
  if (!manifest.complete) {
    Warn(
        fmt::format("samples.jsonl is incomplete, and no shard can be merged into it, since {}; "
                    "run the experiment again",
                    no_index));
  }
  const Registry& registry = request.keys.registry();
  const Design& design = manifest.design;
  const AnalysisOptions options =
      ReadOptionsOfFolder(document, overrides, design, /*from_first_release=*/false, request.keys);
  const std::string& judge = options.task.judge;
  request.sets_are_judged =
      !request.check_judge && manifest.files && manifest.files->judge == judge;
  const TaskPlan plan =
      PlanTask(design, PromptsFile(folder.prompts(), design).prompts(), nullptr, options, registry);
  WarnOfLostMetrics(manifest, registry);
  folder.RemoveUnfinishedFiles();
  const int threads = request.resources.threads;
  const auto read = [&](const SetVisitor& visit) {
    ReadSampleFiles(folder, manifest, threads, visit);
  };
  Analysis analysis(folder, design, read, plan, options, request);
  analysis.Measure();
  // The first release's file has no hash to show that it is intact, so it is left alone.
  if (manifest.files) {
    ReplaceMarksInSamplesFile(folder, manifest, analysis.marked_sets(), judge, threads);
  }
  analysis.WriteTables();
  return analysis.Report();
}

// A folder may come from anyone, so the code that it names is never run unasked.
void WarnOfUnloadedPlugins(const Yaml& document, const AnalyzeRequest& request) {
  const Yaml* plugins = document.Find(option::kPlugins.name);
  if (plugins == nullptr || request.has_plugins || request.keys.Displaced(option::kPlugins)) return;
  Strings files;
  for (const Yaml& file : plugins->kind == Yaml::kList ? plugins->items : std::vector{*plugins}) {
    if (file.text.ends_with(".py")) files.push_back(file.text);
  }
  if (files.empty()) return;
  Warn(fmt::format("`analyze` runs no code unasked; to use this experiment's plug-ins, add {}",
                   ShellQuote("plugins=" + ShowValue(files))));
}

// Analyses the store, and so merges shards; or samples.jsonl, if the store has no index of it.
std::string AnalyzeFolder(const fs::path& path, const Yaml& overrides,
                          const AnalyzeRequest& request) {
  const ResultsFolder folder(path);
  const Yaml document = ReadSavedExperiment(folder);
  WarnOfUnloadedPlugins(document, request);
  const FileLock lock = folder.Lock();
  std::optional<SetIndex> index = LoadCurrentIndex(folder);
  if (!index) return AnalyzeSampleFiles(folder, document, overrides, request);

  const bool edited = index->experiment != HashExperiment(ReadFile(folder.experiment()));
  const bool from_first_release = index->name.empty() && !edited;
  const AnalysisOptions options =
      ReadOptionsOfFolder(document, overrides, index->design, from_first_release, request.keys);
  if (index->name.empty()) index->name = ReadOption(option::kName, document);
  if (edited) {
    Warn(
        fmt::format("{} has been edited. Its options of the analysis, such as events and baseline, "
                    "are used; any other change needs `run`",
                    folder.experiment().string()));
  }
  const TaskPlan plan =
      PlanTask(index->design, index->Prompts(), nullptr, options, request.keys.registry());
  const StoreReader store = SecureSamples(folder, &*index, request.resources.threads);
  store.WarnOfDamage();
  bool has_sets = false;
  index->ForEachSet([&](const SetId& id) { has_sets = has_sets || store.Has(index->Key(id)); });
  if (!has_sets) {
    Refuse("{} has no finished set of this experiment, so there is nothing to analyse; run it",
           folder.sets().string());
  }
  return AnalyzeStore(folder, *index, store, plan, options, request);
}

}  // namespace

std::string AnalyzeStore(const ResultsFolder& folder, const SetIndex& index,
                         const StoreReader& store, const TaskPlan& plan,
                         const AnalysisOptions& options, const AnalyzeRequest& request) {
  const int threads = request.resources.threads;
  const std::optional<Manifest> earlier = FindManifest(folder);
  if (earlier) WarnOfLostMetrics(*earlier, request.keys.registry());
  folder.RemoveUnfinishedFiles();
  DiscardDamagedPieces(folder, index);

  const auto read = [&](const SetVisitor& visit) { ReadStoredSets(index, store, threads, visit); };
  Analysis analysis(folder, index.design, read, plan, options, request);
  // A refusal should leave finished results as they are, and a new run with its samples.jsonl.
  if (earlier && earlier->complete) analysis.Measure();
  SampleFiles files = WriteSampleFiles(folder, index, store, analysis.marked_sets(), threads);
  files.judge = options.task.judge;
  const bool unchanged = earlier && earlier->files &&
                         earlier->files->samples_hash == files.samples_hash &&
                         earlier->files->prompts_hash == files.prompts_hash;
  if (!unchanged) {  // So that the folder is truthful even if the analysis fails.
    WriteManifest(folder, index, files, /*complete=*/false);
    folder.RemoveTables();
  }
  if (files.mixes_origins) {
    Warn(fmt::format("these results mix builds, backends or CPUs, which agree only to rounding: {}",
                     fmt::join(files.origins, "; ")));
  }
  const std::string missing = DescribeMissingSets(index, store);
  if (missing.empty()) {
    store.MarkDamageRepaired();
  } else {
    const char* or_else = request.has_plugins ? ". If all have run, a plug-in or a value that it "
                                                "uses differed between them; give it a revision"
                                              : "";
    Warn(missing + "; run the experiment, or its unfinished shards, again" + or_else);
  }

  analysis.WriteTables();
  WriteManifest(folder, index, files, /*complete=*/missing.empty());
  return analysis.Report();
}

Analyzed AnalyzePath(const fs::path& path, const fs::path& out, const Yaml& overrides,
                     AnalyzeRequest request) {
  Strings allowed = AnalysisKeys(request.keys);
  if (!fs::exists(path)) {
    Refuse("{} does not exist; give a results folder or a file of texts", path.string());
  }
  if (!fs::is_directory(path)) {
    allowed.insert(allowed.end(), {"model", "tokenizer", "text_field", "id_field", "cell_field",
                                   "reference_field", "prompt_field"});
    RefuseOtherKeys(overrides, allowed, request.keys);
    const fs::path folder = out.empty() ? "results" / path.stem() : out;
    return {folder, AnalyzeTexts(path, folder, overrides, request)};
  }
  RefuseOtherKeys(overrides, allowed, request.keys);
  // A folder can be analysed on a machine that lacks the judge that it was made with.
  request.check_judge = overrides.Find(option::kJudge.name) != nullptr;
  fs::path folder = path;
  if (!out.empty() && fs::weakly_canonical(out) != fs::weakly_canonical(path)) {
    folder = out;  // Another analysis of the same samples, beside the first.
    CopyResults(ResultsFolder(path), ResultsFolder(folder), request.resources.threads);
  }
  return {folder, AnalyzeFolder(folder, overrides, request)};
}

}  // namespace decodelab
