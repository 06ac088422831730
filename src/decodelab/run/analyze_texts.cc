// `analyze` on texts from another engine, which come with no tokens or log-probabilities.
#include <algorithm>
#include <unordered_map>

#include "decodelab/backends/source.h"
#include "decodelab/base/build.h"
#include "decodelab/base/log.h"
#include "decodelab/base/strings.h"
#include "decodelab/base/system.h"
#include "decodelab/base/values.h"
#include "decodelab/config/records.h"
#include "decodelab/run/analyze.h"
#include "decodelab/stats/ngrams.h"
#include "decodelab/store/store.h"

namespace decodelab {
namespace {

struct Text {
  uint32_t cell;
  uint32_t prompt;
  uint32_t repeat;
  std::string text;

  [[nodiscard]] auto set() const { return std::tie(cell, prompt, repeat); }
};

// Names, numbered in order of appearance.
struct Names {
  uint32_t Number(const std::string& name) {
    const auto [it, fresh] = numbers.try_emplace(name, list.size());
    if (fresh) list.push_back(name);
    return it->second;
  }
  std::unordered_map<std::string, uint32_t> numbers;
  Strings list;
};

struct TextFile {
  std::vector<Text> texts;  // By cell, prompt and repeat.
  Names cells;
  Names prompts;
  std::unordered_map<std::string, Strings> references;
};

TextFile ReadTexts(const fs::path& path) {
  TextFile file;
  ReadRecords(path, {"prompt_id", "text"}, [&](const Record& record) {
    const std::optional<std::string> text = record.Text("text");
    const auto name = [&](const char* field, const char* fallback) {
      const std::string value = record.Text(field).value_or(fallback);
      return record.from_table ? std::string(Trim(value)) : value;
    };
    const std::string id = name("prompt_id", "");
    if (!text || id.empty()) {
      Refuse(
          "{}: no {}; each record needs prompt_id and text, and may have cell, repeat and "
          "reference",
          record.place, text ? "prompt_id" : "text");
    }
    const Value repeat = At(record.place, [&] {
      return ParseValue({"repeat", int64_t{0}, "", {0, 1e9}}, record.Text("repeat").value_or("0"));
    });
    file.texts.push_back({file.cells.Number(name("cell", "texts")), file.prompts.Number(id),
                          static_cast<uint32_t>(std::get<int64_t>(repeat)), *text});
    if (Strings references = record.Texts("reference"); !references.empty()) {
      file.references.try_emplace(id, std::move(references));
    }
    return true;
  });
  if (file.texts.empty()) Refuse("{} holds no texts", path.string());
  std::ranges::stable_sort(file.texts, {}, &Text::set);
  return file;
}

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
  if (const Value* name = options.baseline.Find("strategy"))
    options.baseline = Settings().Set("cell", *name);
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
  TextFile file = ReadTexts(path);

  Cells cells;
  cells.table.columns = {"strategy", "samples", "beam_width", "temperature", "max_new_tokens"};
  for (const std::string& label : file.cells.list) {
    cells.table.cells.push_back({label});
    cells.plans.push_back({.vocabulary = tokenizer ? std::ssize(tokenizer->pieces()) : 0});
  }
  std::vector<Metric> metrics = request.keys.registry().metrics();
  std::erase_if(metrics, [](const Metric& metric) { return metric.needs_model; });

  const FileLock lock = folder.Lock();
  folder.RemoveTables();
  const auto references = [&](const SavedSet& set) {
    const auto it = file.references.find(set.prompt_id);
    return it == file.references.end() ? std::span<const std::string>() : it->second;
  };
  Measurer measurer(out, cells, metrics, options, references, request.resources.threads);
  for (size_t next = 0; next < file.texts.size(); ThrowIfInterrupted()) {
    std::vector<SavedSet> sets;
    for (const size_t first = next; next < file.texts.size(); ++next) {
      Text& text = file.texts[next];
      if (next == first || text.set() != file.texts[next - 1].set()) {
        if (next - first >= 16384) break;
        sets.push_back({text.cell, file.prompts.list[text.prompt], text.repeat});
      }
      sets.back().result.samples.push_back({.text = std::move(text.text)});
    }
    ParallelFor(request.resources.threads, sets.size(),
                [&](size_t i) { AddTokens(sets[i].result.samples, tokenizer); });
    measurer.Add(sets);
  }
  const std::string text = Conclude(folder, cells.table, measurer.Finish(), options, request);

  Json manifest{{"program", "decodelab"}, {"format_version", kFormatVersion},
                {"complete", true},       {"version", Version()},
                {"commit", Commit()},     {"texts", fs::absolute(path).string()}};
  manifest.update(CellsToJson(cells));
  WriteFile(folder / "manifest.json", DumpJson(manifest, 1) + '\n');
  return text + Report(folder, options, request);
}

}  // namespace decodelab
