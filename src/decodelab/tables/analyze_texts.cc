// `analyze` on texts from another engine, which come with no tokens or log-probabilities.
#include <algorithm>

#include "decodelab/backends/source.h"
#include "decodelab/base/strings.h"
#include "decodelab/metrics/ngrams.h"
#include "decodelab/prompts/generated_texts.h"
#include "decodelab/store/store.h"
#include "decodelab/system/build.h"
#include "decodelab/system/interrupts.h"
#include "decodelab/system/log.h"
#include "decodelab/tables/analyze.h"

namespace decodelab {
namespace {

// Without a tokenizer, words stand in for tokens.
void AddTokens(std::vector<Sample>& samples, const std::optional<Tokenizer>& tokenizer) {
  if (tokenizer) {
    for (Sample& sample : samples) sample.tokens = tokenizer->Encode(sample.text);
    return;
  }
  std::vector<Units> words = UnitsOf(samples, true);
  for (size_t i = 0; i < samples.size(); ++i) samples[i].tokens = std::move(words[i]);
}

}  // namespace

std::string AnalyzeTexts(const fs::path& path, const fs::path& out, const Yaml& overrides,
                         const AnalyzeRequest& request) {
  AnalysisOptions options = ReadAnalysisOptions(overrides, request.keys);
  options.words = options.words || overrides.Find("ngram_unit") == nullptr;
  if (const Value* name = options.baseline.Find("strategy")) {
    options.baseline = Settings().Set("cell", *name);
  }
  if (!options.events.empty()) Warn("events are not estimated: these texts have no probabilities");
  std::optional<Tokenizer> tokenizer;
  if (!options.words) {
    tokenizer = OpenTokenizer(ReadOption(option::kModel, overrides),
                              ReadOption(option::kTokenizer, overrides), request.resources);
  }
  const ResultsFolder folder(out);
  if (fs::exists(folder / "experiment.yaml")) {
    Refuse("{} holds the results of an experiment; choose another folder with --out", out.string());
  }
  TextFile file = ReadTexts(path, request.keys.ReadFieldNames(overrides));

  Design design;
  design.columns = {"strategy", "samples", "beam_width", "temperature", "max_new_tokens"};
  for (const std::string& label : file.cells.list) {
    design.cells.push_back(
        {.label = label, .vocabulary = tokenizer ? std::ssize(tokenizer->pieces()) : 0});
  }
  std::vector<Metric> metrics = request.keys.registry().metrics();
  std::erase_if(metrics, [](const Metric& metric) { return metric.needs_model; });

  const FileLock lock = folder.Lock();
  folder.RemoveTables();
  Measurer measurer(out, design, metrics, options, request.resources.threads);
  for (size_t next = 0; next < file.texts.size(); ThrowIfInterrupted()) {
    std::vector<SavedSet> sets;
    for (const size_t first = next; next < file.texts.size(); ++next) {
      Text& text = file.texts[next];
      if (next == first || text.set() != file.texts[next - 1].set()) {
        if (next - first >= 16384) break;
        sets.push_back({text.cell, file.prompts.list[text.prompt], text.repeat});
        SavedSet& set = sets.back();
        set.references = file.references[set.prompt_id];
        set.prompt_hash = text.prompt;
      }
      sets.back().result.samples.push_back({.text = std::move(text.text)});
    }
    ParallelFor(request.resources.threads, sets.size(),
                [&](size_t i) { AddTokens(sets[i].result.samples, tokenizer); });
    measurer.Add(sets);
  }
  const std::string text =
      Conclude(out, design, measurer.Finish(), options, request.resources.threads);

  Json manifest{{"program", "decodelab"}, {"format_version", kFormatVersion},
                {"complete", true},       {"version", Version()},
                {"commit", Commit()},     {"texts", fs::absolute(path).string()}};
  manifest.update(DesignToJson(design));
  WriteFile(folder / "manifest.json", DumpJson(manifest, 1) + '\n');
  return text + Report(folder, options, request);
}

}  // namespace decodelab
