#include "decodelab/tables/analyze.h"

#include <fmt/ranges.h>

#include <algorithm>

#include "decodelab/base/strings.h"
#include "decodelab/experiment/document.h"
#include "decodelab/metrics/metrics.h"
#include "decodelab/store/pieces_file.h"
#include "decodelab/store/recovery.h"
#include "decodelab/store/sample_json.h"
#include "decodelab/store/samples_file.h"
#include "decodelab/store/samples_reader.h"
#include "decodelab/store/stored_sets.h"
#include "decodelab/system/text_file.h"
#include "decodelab/tables/conclude.h"
#include "decodelab/tables/report.h"

namespace decodelab {
namespace {

std::vector<Metric> AllMetrics(const Registry& registry) {
  std::vector<Metric> metrics = registry.metrics();
  metrics.insert(metrics.end(), CellMetrics().begin(), CellMetrics().end());
  if (std::ranges::count(metrics, FailureRate().name, &Metric::name) == 0) {
    metrics.push_back(FailureRate());
  }
  return metrics;
}

void WarnOfLostMetrics(const Manifest& earlier, const Registry& registry) {
  Strings lost = earlier.metrics;
  for (const Metric& metric : AllMetrics(registry)) std::erase(lost, metric.name);
  if (lost.empty()) return;
  Warn(
      fmt::format("this program lacks {} of the last analysis, so the tables leave out: {}. To get "
                  "them back, analyse with the program that made them",
                  Count(lost.size(), "metric"), fmt::join(lost, ", ")));
}

void WarnOfShortSets(const Design& design, const Measured& measured) {
  Strings labels;
  for (size_t c = 0; c < design.cells.size(); ++c) {
    if (measured.cells[c].short_sets > 0 && !design.cells[c].stops_early) {
      labels.push_back(design.cells[c].label);
    }
  }
  if (labels.empty()) return;
  Warn(
      fmt::format("in {}, such as '{}', fewer sequences exist than `samples` asks for, so some "
                  "sets are smaller",
                  Count(labels.size(), "cell"), labels[0]));
}

// Measures the sets that `read` hands over, and returns what to print.
std::string WriteTables(const ResultsFolder& folder, const Design& design,
                        const std::function<void(const SetVisitor&)>& read,
                        const AnalysisOptions& options, const AnalyzeRequest& request) {
  const int threads = request.resources.threads;
  Measurer measurer(folder.path(), design, request.keys.registry().metrics(), options, threads);
  read([&](std::span<const SavedSet> sets) { measurer.Add(sets); });
  folder.RemoveOptionalResults();
  const Measured measured = measurer.Finish();
  WarnOfShortSets(design, measured);
  return Conclude(folder.path(), design, measured, options, threads);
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

std::string AnalyzeSampleFiles(const ResultsFolder& folder, const AnalysisOptions& options,
                               const AnalyzeRequest& request) {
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
  WarnOfLostMetrics(manifest, request.keys.registry());
  folder.RemoveUnfinishedFiles();
  const auto read = [&](const SetVisitor& visit) {
    ReadSampleFiles(folder, manifest, request.resources.threads, visit);
  };
  const std::string text = WriteTables(folder, manifest.design, read, options, request);
  return text + Report(folder, options, request);
}

}  // namespace

std::string AnalyzeStore(const ResultsFolder& folder, const SetIndex& index,
                         const StoreReader& store, const AnalysisOptions& options,
                         const AnalyzeRequest& request) {
  const int threads = request.resources.threads;
  const std::optional<Manifest> earlier = FindManifest(folder);
  if (earlier) WarnOfLostMetrics(*earlier, request.keys.registry());
  folder.RemoveUnfinishedFiles();
  DiscardDamagedPieces(folder, index);

  const SampleFiles files = WriteSampleFiles(folder, index, store, threads);
  const bool unchanged = earlier && earlier->files &&
                         earlier->files->samples_hash == files.samples_hash &&
                         earlier->files->prompts_hash == files.prompts_hash;
  if (!unchanged) {  // So that the folder is truthful even if the analysis fails.
    WriteManifest(folder, index, files, /*complete=*/false);
    folder.RemoveTables();
  }
  if (files.origins.size() > 1) {
    Warn(fmt::format("these results mix builds, backends or CPUs, which agree only to rounding: {}",
                     fmt::join(files.origins, "; ")));
  }
  const std::string missing = DescribeMissingSets(index, store);
  if (missing.empty()) {
    store.MarkDamageRepaired();
  } else {
    Warn(missing + "; run the experiment, or its unfinished shards, again");
  }

  const auto read = [&](const SetVisitor& visit) { ReadStoredSets(index, store, threads, visit); };
  const std::string text = WriteTables(folder, index.design, read, options, request);
  WriteManifest(folder, index, files, /*complete=*/missing.empty());
  return text + Report(folder, options, request);
}

std::string AnalyzeFolder(const fs::path& path, const Yaml& overrides,
                          const AnalyzeRequest& request) {
  const ResultsFolder folder(path);
  Yaml document = ReadSavedExperiment(folder);
  const FileLock lock = folder.Lock();
  Overlay(document, overrides);
  const AnalysisOptions options = ReadAnalysisOptions(document, request.keys);

  std::optional<SetIndex> index = LoadCurrentIndex(folder);
  if (!index) return AnalyzeSampleFiles(folder, options, request);
  if (index->name.empty()) index->name = ReadOption(option::kName, document);
  if (index->experiment != HashExperiment(ReadFile(folder.experiment()))) {
    Warn(fmt::format(
        "{} has been edited. Its events, baseline and ngram_unit are used; any other change "
        "needs `run`",
        folder.experiment().string()));
  }
  const StoreReader store = SecureSamples(folder, &*index, request.resources.threads);
  store.WarnOfDamage();
  bool has_sets = false;
  index->ForEachSet([&](const SetId& id) { has_sets = has_sets || store.Has(index->Key(id)); });
  if (!has_sets) {
    Refuse("{} has no finished set of this experiment, so there is nothing to analyse; run it",
           folder.sets().string());
  }
  return AnalyzeStore(folder, *index, store, options, request);
}

std::string Report(const ResultsFolder& folder, const AnalysisOptions& options,
                   const AnalyzeRequest& request) {
  Json analysis{{"ngram_unit", options.words ? "word" : "token"},
                {"baseline", SettingsToJson(options.baseline)},
                {"events", Json::object()}};
  for (const auto& [name, pattern] : options.events) analysis["events"][name] = pattern;
  for (const Metric& metric : AllMetrics(request.keys.registry())) {
    analysis["metrics"][metric.name] = metric.summary;
  }
  RecordAnalysis(folder, analysis);

  if (request.report && DrawReport(folder.path(), request.resources.threads)) {
    return fmt::format("Report: {}\n", Printable((folder / "report.html").string()));
  }
  return fmt::format("Results: {}\n", Printable(folder.path().string()));
}

}  // namespace decodelab
