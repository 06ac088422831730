#include "decodelab/run/analyze/analyze.h"

#include <algorithm>

#include "decodelab/base/strings.h"
#include "decodelab/base/values.h"
#include "decodelab/experiment/document.h"
#include "decodelab/experiment/upgrade.h"
#include "decodelab/results/store/claim.h"
#include "decodelab/results/store/import.h"
#include "decodelab/results/store/join.h"
#include "decodelab/results/store/own_files.h"
#include "decodelab/results/store/pieces_file.h"
#include "decodelab/results/store/samples_file.h"
#include "decodelab/results/store/samples_reader.h"
#include "decodelab/results/store/saved_experiment.h"
#include "decodelab/results/store/stored_sets.h"
#include "decodelab/results/store/upgrade.h"

namespace decodelab {
namespace {

// A saved experiment has each path as the user wrote it. The judge and the plug-ins will be opened,
// so this gives them their absolute paths. Returns the names of all the paths.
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

// Cells know their models by name, so a baseline's model must be a name too. The user may give its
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

// Keeps the scores of samples.jsonl that this program cannot compute. That includes the judge's
// in two cases, since the judge may not be at hand: if the store is lost, and if an earlier release
// computed them. A `judge` on the command line scores again.
void KeepScores(const ResultsFolder& folder, const SetIndex& index, const Yaml& document,
                AnalysisOptions& options, AnalyzeRequest& request) {
  const std::optional<Manifest> manifest = FindManifest(folder);
  if (!manifest || !manifest->HasSetsOf(index)) return;
  const std::string judge = request.paths.NameOf(options.task.judge);
  const std::string judged_by = manifest->files ? manifest->files->judge : "";
  const bool are_lost = index.is_rebuilt() && !judged_by.empty();
  const bool are_earlier =
      !judge.empty() && !request.check_judge && HasEarlierJudgeScores(document, *manifest);
  request.kept = std::make_shared<KeptScores>(folder, *manifest, request.keys.registry(),
                                              are_lost || are_earlier, request.resources.threads);
  request.sets_are_judged = are_lost && !request.check_judge && judge == judged_by;
  if (std::ranges::count(request.kept->columns(), kJudgeColumn, &Metric::name) == 0) return;
  Warn(fmt::format(
      "judge_logprob is as an earlier release computed it, without the end of each text; to score "
      "again, add judge={}",
      judge));
  options.task.judge.clear();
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

// The sets come from the store, so this also merges shards.
std::string AnalyzeFolder(const fs::path& path, Yaml overrides, AnalyzeRequest request) {
  const Registry& registry = request.keys.registry();
  const int threads = request.resources.threads;
  const ResultsFolder folder(path);
  Yaml document = ReadSavedExperiment(folder);
  request.paths = ResolveSavedPaths(document);
  NameModelOfBaseline(overrides, request.paths, folder);
  request.paths.Add(overrides);
  WarnOfUnloadedPlugins(document, request);

  const FileLock lock = folder.Lock();
  SetIndex index = OpenIndex(folder, threads);
  const bool was_edited = index.experiment != HashSavedExperiment(folder);
  UpgradeForAnalysis(index, document, was_edited, registry);
  if (was_edited) {
    Warn(
        "experiment.yaml has been edited. Its options of the analysis, such as events and "
        "baseline, are used; any other change needs `run`");
  }
  Yaml asked = document;
  Overlay(asked, overrides);
  AnalysisOptions options = ReadAnalysisOptions(WithEarlierDefaults(asked), request.keys);
  options.task.show_is_saved = overrides.Find(option::kShow.name) == nullptr;
  KeepScores(folder, index, document, options, request);
  const TaskPlan plan =
      PlanTask(index.design, index.Prompts(), nullptr, options, registry, request.kept->columns());

  const StoreReader store = SecureSamples(folder, &index, threads);
  store.WarnOfDamage();
  return AnalyzeStore(folder, index, store, plan, options, request);
}

Strings KeysOfFolders() {
  Strings keys = AnalysisKeys();
  keys.emplace_back(option::kFormatVersion.name);
  return keys;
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
  const Coverage coverage = FindCoverage(folder, index, store);
  if (!coverage.has_prompts) {
    Refuse("{} has nothing to analyse yet: {}; unless the experiment is still running, run it",
           folder.path().string(), coverage.missing.empty() ? "it has no sets" : coverage.missing);
  }
  const std::optional<Manifest> earlier = FindManifest(folder);
  if (earlier) WarnOfLostMetrics(*earlier, request);
  folder.RemoveUnfinishedFiles();
  for (const std::string& warning : index.AllWarnings()) Warn(warning);

  Analysis analysis(folder, index.design, StoredSets(index, store, threads, coverage.left_out),
                    plan, options, request);
  const std::string judge = request.paths.NameOf(options.task.judge);
  if (index.is_rebuilt()) {
    analysis.Measure();
    ReplaceMarksInSamplesFile(folder, earlier.value(), analysis.marked_sets(), judge, threads);
    analysis.WriteTables();
    return analysis.Report();
  }

  DiscardDamagedPieces(folder, index);
  // Measuring can be refused. Finished results should then stay as they are, while a new run should
  // still get its samples.jsonl.
  if (earlier && earlier->complete) analysis.Measure();
  SampleFiles files = WriteSampleFiles(folder, index, store, analysis.marked_sets(), threads);
  files.judge = judge;
  const bool unchanged = earlier && earlier->files &&
                         earlier->files->samples_hash == files.samples_hash &&
                         earlier->files->prompts_hash == files.prompts_hash;
  if (!unchanged) {  // The old tables are out of date now, even if the analysis goes on to fail.
    WriteManifest(folder, index, files, /*complete=*/false);
    RemoveTables(folder);
  }
  const std::string& missing = coverage.missing;
  if (missing.empty()) {
    store.MarkDamageRepaired();
    folder.RemoveWorkInProgress(index.experiment);
  } else {
    const char* or_else = request.has_plugins ? ". If all have run, a plug-in or a value that it "
                                                "uses differed between them; give it a revision"
                                              : "";
    Warn(missing +
         "; unless it is still running, run the experiment, or its unfinished shards, again" +
         or_else);
  }

  analysis.WriteTables();
  WriteManifest(folder, index, files, /*complete=*/missing.empty());
  return analysis.Report();
}

Analyzed AnalyzePath(const fs::path& path, const fs::path& out, const Yaml& overrides,
                     AnalyzeRequest request) {
  Warnings warnings;
  const WarningScope scope(&warnings);
  if (!fs::exists(path)) {
    Refuse("{} does not exist; give a results folder or a file of texts", path.string());
  }
  const bool is_file = !fs::is_directory(path);
  fs::path folder = out;
  if (folder.empty()) folder = is_file ? "results" / path.stem() : path;
  if (is_file && !StandsForItsFolder(path, overrides)) {
    Strings allowed = AnalysisKeys();
    for (const std::string& key : KeysOfTexts()) allowed.push_back(key);
    RefuseOtherKeys(overrides, allowed, request.keys);
    request.paths.Add(overrides);
    return {folder, AnalyzeTexts(path, folder, !out.empty(), overrides, request)};
  }
  RefuseOtherKeys(overrides, KeysOfFolders(), request.keys);
  // A folder can be analysed on a machine that lacks the judge that it was made with.
  request.check_judge = overrides.Find(option::kJudge.name) != nullptr;
  const fs::path source = is_file ? fs::proximate(fs::absolute(path).parent_path()) : path;
  if (fs::weakly_canonical(folder) != fs::weakly_canonical(source)) {
    // The samples are copied, so that the first analysis stays as it is.
    const ResultsFolder from(source);
    const ResultsFolder to(folder);
    if (out.empty()) RefuseIfTaken(to, from.experiment(), "");
    CopyResults(from, to, request.resources.threads);
  }
  return {folder, AnalyzeFolder(folder, overrides, request)};
}

Analyzed AnalyzePaths(std::span<const fs::path> paths, const fs::path& out, const Yaml& overrides,
                      const AnalyzeRequest& request) {
  if (paths.size() == 1) return AnalyzePath(paths[0], out, overrides, request);
  if (out.empty()) {
    Refuse("to compare {}, name a new folder for the result with --out",
           Count(paths.size(), "folder"));
  }
  RefuseOtherKeys(overrides, KeysOfFolders(), request.keys);
  ReadAnalysisOptions(overrides, request.keys);  // A mistake must not cost an earlier analysis.
  JoinFolders(paths, ResultsFolder(out), request.keys, request.resources.threads);
  return AnalyzePath(out, out, overrides, request);
}

}  // namespace decodelab
