#include "decodelab/run/analyze/analyze.h"

#include <fmt/ranges.h>

#include <algorithm>

#include "decodelab/base/strings.h"
#include "decodelab/base/values.h"
#include "decodelab/experiment/document.h"
#include "decodelab/experiment/earlier_defaults.h"
#include "decodelab/results/store/claim.h"
#include "decodelab/results/store/own_files.h"
#include "decodelab/results/store/pieces_file.h"
#include "decodelab/results/store/prompts_file.h"
#include "decodelab/results/store/recovery.h"
#include "decodelab/results/store/samples_file.h"
#include "decodelab/results/store/samples_reader.h"
#include "decodelab/results/store/saved_experiment.h"
#include "decodelab/results/store/stored_sets.h"

namespace decodelab {
namespace {

// A saved experiment has the names of its paths. The judge and the plug-ins are opened, so they get
// their paths back. Returns the names.
PathNames ResolveSavedPaths(Yaml& document) {
  const std::map<std::string, std::string> paths = TakeResolvedPaths(document);
  const auto resolve = [&](Yaml& value) {
    if (paths.contains(value.text)) value.text = paths.at(value.text);
  };
  for (const std::string_view key : {option::kJudge.name, option::kPlugins.name}) {
    Yaml* value = document.Find(key);
    if (value == nullptr) continue;
    resolve(*value);
    std::ranges::for_each(value->items, resolve);
  }
  PathNames names;
  for (const auto& [name, path] : paths) names.Add(path, name);
  return names;
}

// A baseline's model is compared with the cells', which go by their names. The user may give its
// path from anywhere, or its name as the tables show it.
void NameModelOfBaseline(Yaml& overrides, const PathNames& names, const ResultsFolder& folder) {
  Yaml* baseline = overrides.Find("baseline");
  if (baseline == nullptr) return;
  for (Yaml& entry : baseline->items) {
    if (entry.key != option::kModel.name && entry.key != option::kTokenizer.name) continue;
    const bool is_name = ResolvedPath(folder, entry.written) != entry.written;
    entry.text = is_name ? entry.written : names.NameOf(entry.text);
    entry.written.clear();
  }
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

// Keeps the scores that this program cannot compute. A folder of an earlier format keeps its
// judge's too, unless the command names one, since that judge may not be at hand.
void KeepScores(const ResultsFolder& folder, const Manifest& manifest, const Yaml& document,
                AnalysisOptions& options, AnalyzeRequest& request) {
  const bool keeps_judge = HasEarlierDefaults(document) && !request.check_judge &&
                           !options.task.judge.empty() && manifest.files &&
                           manifest.files->judge.empty();
  request.kept =
      std::make_shared<KeptScores>(folder, manifest, request.keys.registry(), keeps_judge);
  if (!request.kept->Has(kJudgeColumn)) return;
  Warn(fmt::format(
      "judge_logprob is as an earlier release computed it, without the end of each text; to score "
      "again, add judge={}",
      request.paths.NameOf(options.task.judge)));
  options.task.judge.clear();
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
  for (const std::string& warning : manifest.warnings) Warn(warning);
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
  AnalysisOptions options =
      ReadOptionsOfFolder(document, overrides, design, /*from_first_release=*/false, request.keys);
  KeepScores(folder, manifest, document, options, request);
  const std::string& judge = options.task.judge;
  const std::string judge_name = request.paths.NameOf(judge);
  request.sets_are_judged =
      !request.check_judge && manifest.files && manifest.files->judge == judge_name;
  const TaskPlan plan = PlanTask(design, PromptsFile(folder.prompts(), design).prompts(), nullptr,
                                 options, registry, request.kept->columns());
  WarnOfLostMetrics(manifest, request);
  folder.RemoveUnfinishedFiles();
  const int threads = request.resources.threads;
  const auto read = [&](const SetVisitor& visit) {
    ReadSampleFiles(folder, manifest, threads, visit);
  };
  Analysis analysis(folder, design, read, plan, options, request);
  analysis.Measure();
  // The first release's file has no hash to show that it is intact, so it is left alone.
  if (manifest.files) {
    ReplaceMarksInSamplesFile(folder, manifest, analysis.marked_sets(), judge_name, threads);
  }
  analysis.WriteTables();
  return analysis.Report();
}

// A folder may come from anyone, so the code that it names is never run unasked.
void WarnOfUnloadedPlugins(const Yaml& document, const AnalyzeRequest& request) {
  const Yaml* plugins = document.Find(option::kPlugins.name);
  if (plugins == nullptr || request.has_plugins) return;
  Strings files;
  for (const Yaml& file : plugins->kind == Yaml::kList ? plugins->items : std::vector{*plugins}) {
    if (file.text.ends_with(".py")) files.push_back(file.text);
  }
  if (files.empty()) return;
  Notify(
      fmt::format("`analyze` runs no code unasked, so any scores stay as they were; to use this "
                  "experiment's plug-ins, add {}",
                  ShellQuote("plugins=" + ShowValue(files))));
}

// Analyses the store, and so merges shards; or samples.jsonl, if the store has no index of it.
std::string AnalyzeFolder(const fs::path& path, Yaml overrides, AnalyzeRequest request) {
  const ResultsFolder folder(path);
  Yaml document = ReadSavedExperiment(folder);
  request.paths = ResolveSavedPaths(document);
  NameModelOfBaseline(overrides, request.paths, folder);
  request.paths.Add(overrides);
  WarnOfUnloadedPlugins(document, request);
  const FileLock lock = folder.Lock();
  std::optional<SetIndex> index = LoadCurrentIndex(folder);
  if (!index) return AnalyzeSampleFiles(folder, document, overrides, request);

  const bool edited = index->experiment != HashExperiment(ReadFile(folder.experiment()));
  const bool from_first_release = index->name.empty() && !edited;
  AnalysisOptions options =
      ReadOptionsOfFolder(document, overrides, index->design, from_first_release, request.keys);
  if (const auto manifest = FindManifest(folder); manifest && manifest->HasSetsOf(*index)) {
    KeepScores(folder, *manifest, document, options, request);
  }
  if (index->name.empty()) index->name = ReadOption(option::kName, document);
  if (edited) {
    Warn(
        "experiment.yaml has been edited. Its options of the analysis, such as events and "
        "baseline, are used; any other change needs `run`");
  }
  const TaskPlan plan = PlanTask(index->design, index->Prompts(), nullptr, options,
                                 request.keys.registry(), request.kept->columns());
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

// The keys that say how to read a file of texts.
Strings KeysOfTexts() {
  return {"model",           "tokenizer",    "text_field",    "id_field", "cell_field",
          "reference_field", "prompt_field", "records_field", "columns",  "encoding"};
}

// Whether `file` is the samples.jsonl of a results folder, as `run` wrote it, and is not asked to
// be read in some other way. Only the folder knows the references, and how the sets were drawn.
bool StandsForItsFolder(const fs::path& file, const Yaml& overrides) {
  const auto is_given = [&](const std::string& key) { return overrides.Find(key) != nullptr; };
  if (file.filename() != "samples.jsonl" || std::ranges::any_of(KeysOfTexts(), is_given)) {
    return false;
  }
  const fs::path parent = fs::absolute(file).parent_path();
  if (!fs::exists(parent / "experiment.yaml") || !IsOurManifest(parent / "manifest.json")) {
    return false;
  }
  const ResultsFolder folder(parent);
  const std::optional<Manifest> manifest = FindManifest(folder);
  return manifest && FindDamageInSampleFiles(folder, *manifest).empty();
}

}  // namespace

std::string AnalyzeStore(const ResultsFolder& folder, const SetIndex& index,
                         const StoreReader& store, const TaskPlan& plan,
                         const AnalysisOptions& options, const AnalyzeRequest& request) {
  const int threads = request.resources.threads;
  const std::optional<Manifest> earlier = FindManifest(folder);
  if (earlier) WarnOfLostMetrics(*earlier, request);
  folder.RemoveUnfinishedFiles();
  for (const std::string& warning : index.AllWarnings()) Warn(warning);
  DiscardDamagedPieces(folder, index);

  const auto read = [&](const SetVisitor& visit) { ReadStoredSets(index, store, threads, visit); };
  Analysis analysis(folder, index.design, read, plan, options, request);
  // A refusal should leave finished results as they are, and a new run with its samples.jsonl.
  if (earlier && earlier->complete) analysis.Measure();
  SampleFiles files = WriteSampleFiles(folder, index, store, analysis.marked_sets(), threads);
  files.judge = request.paths.NameOf(options.task.judge);
  const bool unchanged = earlier && earlier->files &&
                         earlier->files->samples_hash == files.samples_hash &&
                         earlier->files->prompts_hash == files.prompts_hash;
  if (!unchanged) {  // So that the folder is truthful even if the analysis fails.
    WriteManifest(folder, index, files, /*complete=*/false);
    RemoveTables(folder);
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
  Warnings warnings;
  const WarningScope scope(&warnings);
  Strings allowed = AnalysisKeys();
  if (!fs::exists(path)) {
    Refuse("{} does not exist; give a results folder or a file of texts", path.string());
  }
  const bool is_file = !fs::is_directory(path);
  fs::path folder = out;
  if (folder.empty()) folder = is_file ? "results" / path.stem() : path;
  if (is_file && !StandsForItsFolder(path, overrides)) {
    for (const std::string& key : KeysOfTexts()) allowed.push_back(key);
    RefuseOtherKeys(overrides, allowed, request.keys);
    request.paths.Add(overrides);
    return {folder, AnalyzeTexts(path, folder, !out.empty(), overrides, request)};
  }
  RefuseOtherKeys(overrides, allowed, request.keys);
  // A folder can be analysed on a machine that lacks the judge that it was made with.
  request.check_judge = overrides.Find(option::kJudge.name) != nullptr;
  const fs::path source = is_file ? fs::proximate(fs::absolute(path).parent_path()) : path;
  if (fs::weakly_canonical(folder) != fs::weakly_canonical(source)) {
    // Another analysis of the same samples, beside the first.
    const ResultsFolder from(source);
    const ResultsFolder to(folder);
    if (out.empty()) RefuseIfTaken(to, from.experiment(), "");
    CopyResults(from, to, request.resources.threads);
  }
  return {folder, AnalyzeFolder(folder, overrides, request)};
}

}  // namespace decodelab
