#include "decodelab/tables/analyze.h"

#include "decodelab/base/strings.h"
#include "decodelab/experiment/document.h"
#include "decodelab/store/sample_json.h"
#include "decodelab/system/build.h"
#include "decodelab/system/log.h"
#include "decodelab/system/process.h"
#include "decodelab/system/terminal.h"
#include "decodelab/system/text_file.h"
#include "decodelab/tables/findings.h"

namespace decodelab {

std::string Conclude(const ResultsFolder& folder, const Design& design, const Measured& measured,
                     const AnalysisOptions& options, const AnalyzeRequest& request) {
  const Summary summary =
      Summarize(folder.path(), design, measured, options, request.resources.threads);
  const std::string findings = Findings(design, summary);
  WriteFile(folder / "findings.txt", findings);
  return SummaryTable(design, summary) + '\n' + Wrap(findings) + '\n';
}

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
  // -I keeps the working directory and the user's own packages out of the import path.
  constexpr const char* kScript =
      "import sys; sys.path.insert(0, sys.argv.pop(1)); "
      "from analysis.__main__ import main; main()";
  const auto drawn = RunProcess({ReportPython(), "-I", "-B", "-c", kScript, ShareFolder(),
                                 fs::absolute(folder.path()),
                                 fmt::format("--jobs={}", request.resources.threads)});
  if (drawn && drawn->status == 0 && fs::exists(folder / "report.html")) {
    return fmt::format("Report: {}\n", Printable((folder / "report.html").string()));
  }
  Warn(fmt::format(
      "the report could not be drawn with {}, which needs matplotlib, pandas and jinja2; "
      "the samples and tables are complete. Set DECODELAB_PYTHON, then run `analyze`",
      ReportPython()));
  return results;
}

std::string AnalyzeSamples(const ResultsFolder& folder, const Design& design,
                           const AnalysisOptions& options, const AnalyzeRequest& request) {
  const int threads = request.resources.threads;
  const SavedPrompts prompts(folder / "prompts.jsonl", design.columns, false);
  Measurer measurer(
      folder.path(), design, request.keys.registry().metrics(), options,
      [&](const SavedSet& set) {
        return std::span(prompts.Find(set.prompt_id, design.cells[set.cell]).references);
      },
      threads);
  ReadSamples(folder / "samples.jsonl", design, threads,
              [&](std::span<const SavedSet> sets) { measurer.Add(sets); });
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
  return Conclude(folder, design, measured, options, request);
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
