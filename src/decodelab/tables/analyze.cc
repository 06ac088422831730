#include "decodelab/tables/analyze.h"

#include "decodelab/base/strings.h"
#include "decodelab/experiment/document.h"
#include "decodelab/store/sample_json.h"
#include "decodelab/store/samples_file.h"
#include "decodelab/system/log.h"
#include "decodelab/system/text_file.h"
#include "decodelab/tables/report.h"

namespace decodelab {

std::string Report(const ResultsFolder& folder, const AnalysisOptions& options,
                   const AnalyzeRequest& request) {
  Json manifest = folder.ReadManifest();
  Json& analysis = manifest["analysis"] = {{"ngram_unit", options.words ? "word" : "token"},
                                           {"baseline", SettingsToJson(options.baseline)},
                                           {"events", Json::object()}};
  for (const auto& [name, pattern] : options.events) analysis["events"][name] = pattern;
  for (const auto* metrics : {&request.keys.registry().metrics(), &CellMetrics()}) {
    for (const Metric& metric : *metrics) analysis["metrics"][metric.name] = metric.summary;
  }
  WriteFile(folder / "manifest.json", DumpJson(manifest, 1) + '\n');

  std::string results = fmt::format("Results: {}\n", Printable(folder.path().string()));
  if (!request.report) return results;
  if (!DrawReport(folder.path(), request.resources.threads)) return results;
  return fmt::format("Report: {}\n", Printable((folder / "report.html").string()));
}

std::string AnalyzeSamples(const ResultsFolder& folder, const Design& design,
                           const AnalysisOptions& options, const AnalyzeRequest& request) {
  const int threads = request.resources.threads;
  const SavedPrompts prompts(folder / "prompts.jsonl", design.columns, false);
  Measurer measurer(folder.path(), design, request.keys.registry().metrics(), options, threads);
  ReadSamples(folder / "samples.jsonl", design, threads, [&](std::span<const SavedSet> read) {
    std::vector<SavedSet> sets(read.begin(), read.end());
    for (SavedSet& set : sets) {
      set.references = prompts.Find(set.prompt_id, design.cells[set.cell]).references;
      set.prompt_hash = Hasher().Field(set.prompt_id).Short()[0];
    }
    measurer.Add(sets);
  });
  const Measured measured = measurer.Finish();
  folder.RemoveReport();

  Strings short_cells;
  for (size_t c = 0; c < measured.cells.size(); ++c) {
    if (measured.cells[c].short_sets > 0 && !design.cells[c].stops_early) {
      short_cells.push_back(design.cells[c].label);
    }
  }
  if (!short_cells.empty()) {
    Warn(fmt::format(
        "in {}, such as '{}', fewer sequences exist than `samples` asks for, so some sets "
        "are smaller",
        Count(short_cells.size(), "cell"), short_cells[0]));
  }
  return Conclude(folder.path(), design, measured, options, threads);
}

std::string AnalyzeFolder(const fs::path& path, const Yaml& overrides,
                          const AnalyzeRequest& request) {
  const ResultsFolder folder(path);
  if (!fs::exists(folder / "experiment.yaml")) {
    Refuse("{} has no experiment.yaml; give a folder that `run` wrote, or a file of texts",
           path.string());
  }
  const FileLock lock = folder.Lock();
  const std::string saved = ReadFile(folder / "experiment.yaml", kMaxYamlBytes);
  Yaml document = ParseYaml(DecodeTextFile(saved, "experiment.yaml"), folder / "experiment.yaml");
  for (const Yaml& entry : overrides.items) document.Set(entry.key, entry);
  const AnalysisOptions options = ReadAnalysisOptions(document, request.keys);

  std::string text;
  if (fs::exists(folder.IndexPath(saved))) {
    const SetIndex set_index = SetIndex::Load(folder.IndexPath(saved));
    const bool complete = WriteSamples(folder, set_index, request.resources.threads);
    text = AnalyzeSamples(folder, set_index.design, options, request);
    folder.WriteManifest(set_index, complete);
  } else {
    const Design design = ReadingJson((folder / "manifest.json").string(),
                                      [&] { return DesignFromJson(folder.ReadManifest()); });
    text = AnalyzeSamples(folder, design, options, request);
  }
  return text + Report(folder, options, request);
}

}  // namespace decodelab
