// `analyze` on texts from another engine, which come with no tokens or log-probabilities.
#include <algorithm>

#include "decodelab/backends/source.h"
#include "decodelab/metrics/ngrams.h"
#include "decodelab/prompts/generated_texts.h"
#include "decodelab/store/manifest.h"
#include "decodelab/system/interrupts.h"
#include "decodelab/system/log.h"
#include "decodelab/system/thread_pool.h"
#include "decodelab/tables/analyze.h"
#include "decodelab/tables/conclude.h"

namespace decodelab {
namespace {

AnalysisOptions ReadTextOptions(const Yaml& overrides, const Keys& keys) {
  AnalysisOptions options = ReadAnalysisOptions(overrides, keys);
  if (overrides.Find(option::kNgramUnit.name) == nullptr) options.words = true;
  // These cells have labels and no settings, so `baseline=beam` names a cell.
  if (const Value* name = options.baseline.Find(option::kStrategy.name)) {
    options.baseline = Settings().Set("cell", *name);
  }
  if (!options.events.empty()) Warn("events are not estimated: these texts have no probabilities");
  return options;
}

// Moves some thousands of texts into whole sets, from number `next` on, and advances `next`.
std::vector<SavedSet> TakeSets(TextFile& file, size_t& next) {
  constexpr size_t kTextsAtOnce = 16384;
  const size_t first = next;
  std::vector<SavedSet> sets;
  for (; next < file.texts.size(); ++next) {
    Text& text = file.texts[next];
    const bool starts_set = next == first || text.set() != file.texts[next - 1].set();
    if (starts_set && next - first >= kTextsAtOnce) break;
    if (starts_set) {
      const std::string& id = file.prompts.list[text.prompt];
      sets.push_back({text.cell, id, text.repeat, {}, file.references[id], text.prompt});
    }
    sets.back().result.samples.push_back({.text = std::move(text.text)});
  }
  return sets;
}

// Without a tokenizer, words stand in for tokens.
void AddTokens(std::vector<Sample>& samples, const std::optional<Tokenizer>& tokenizer) {
  if (tokenizer) {
    for (Sample& sample : samples) {
      sample.tokens = tokenizer->Encode(sample.text, TextKind::kContinuation);
    }
    return;
  }
  std::vector<Units> words = UnitsOf(samples, true);
  for (size_t i = 0; i < samples.size(); ++i) samples[i].tokens = std::move(words[i]);
}

}  // namespace

std::string AnalyzeTexts(const fs::path& path, const fs::path& out, const Yaml& overrides,
                         const AnalyzeRequest& request) {
  const int threads = request.resources.threads;
  const AnalysisOptions options = ReadTextOptions(overrides, request.keys);
  std::optional<Tokenizer> tokenizer;
  if (!options.words) {
    tokenizer = OpenTokenizer(ReadOption(option::kModel, overrides),
                              ReadOption(option::kTokenizer, overrides), request.resources);
  }
  const ResultsFolder folder(out);
  if (fs::exists(folder.experiment()) || fs::exists(folder.prompts())) {
    Refuse("{} holds the results of an experiment; choose another folder with --out", out.string());
  }
  TextFile file = ReadTexts(path, request.keys.ReadFieldNames(overrides));

  Design design{StandardColumns(), {}};
  const int64_t vocabulary = tokenizer ? std::ssize(tokenizer->pieces()) : 0;
  for (const std::string& label : file.cells.list) {
    design.cells.push_back({.label = label, .vocabulary = vocabulary});
  }
  std::vector<Metric> metrics = request.keys.registry().metrics();
  std::erase_if(metrics, [](const Metric& metric) { return metric.needs_model; });

  const FileLock lock = folder.Lock();
  folder.RemoveTables();
  folder.RemoveUnfinishedFiles();
  Measurer measurer(out, design, metrics, options, threads);
  for (size_t next = 0; next < file.texts.size();) {
    ThrowIfInterrupted();
    std::vector<SavedSet> sets = TakeSets(file, next);
    ParallelFor(threads, sets.size(),
                [&](size_t i) { AddTokens(sets[i].result.samples, tokenizer); });
    measurer.Add(sets);
  }
  const std::string text = Conclude(out, design, measurer.Finish(), options, threads);
  WriteTextsManifest(folder, design, path);
  return text + Report(folder, options, request);
}

}  // namespace decodelab
