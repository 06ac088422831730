#include "decodelab/results/store/samples_reader.h"

#include <algorithm>
#include <cmath>
#include <cstdlib>
#include <unordered_map>

#include "decodelab/base/strings.h"
#include "decodelab/base/system/interrupts.h"
#include "decodelab/base/system/thread_pool.h"
#include "decodelab/results/store/checksum.h"
#include "decodelab/results/store/prompts_file.h"
#include "decodelab/results/store/sample_json.h"

namespace decodelab {
namespace {

bool IsJudged(const Manifest& manifest) { return manifest.files && !manifest.files->judge.empty(); }

// Each line of the file as a set of one sample, in order. The lines are parsed in parallel.
void ForEachSampleInFile(const fs::path& path, const Manifest& manifest, int threads,
                         const std::function<void(SavedSet)>& visit) {
  std::unordered_map<std::string, size_t> cells;
  for (const Cell& cell : manifest.design.cells) cells.emplace(cell.label, cells.size());
  const auto parse = [&](const std::string& line, size_t number) {
    const std::string place = fmt::format("{}:{} is damaged", path.string(), number);
    const Json json = ParseJson(line, place);
    return ReadingJson(place, [&] {
      const auto cell = cells.find(json.at("cell"));
      if (cell == cells.end()) Refuse("{}: manifest.json has no such cell", place);
      SavedSet set{cell->second, json.at("prompt_id"), json.at("repeat")};
      const bool has_target = manifest.design.cells[set.cell].target.has_value();
      set.result.samples.push_back(At(place, [&] { return SampleFromJson(json, has_target); }));
      if (has_target) set.result.outcome = OutcomeFromJson(json);
      set.result.model_rows = json.value("model_rows", int64_t{0});
      if (IsJudged(manifest)) {
        const Json& score = json.at(kJudgeColumn);
        set.marks.columns[kJudgeColumn] = {score.is_null() ? NAN : score.get<double>()};
      }
      return set;
    });
  };

  constexpr size_t kBytesAtOnce = 2 << 20;
  std::vector<std::pair<std::string, size_t>> lines;  // With their numbers.
  size_t bytes = 0;
  const auto parse_batch = [&] {
    ThrowIfInterrupted();
    std::vector<SavedSet> parsed(lines.size());
    ParallelFor(threads, lines.size(),
                [&](size_t i) { parsed[i] = parse(lines[i].first, lines[i].second); });
    for (SavedSet& one : parsed) visit(std::move(one));
    lines.clear();
    bytes = 0;
  };
  ForEachLine(path, [&](std::string_view line, size_t number) {
    if (!Trim(line).empty()) lines.emplace_back(line, number);
    bytes += line.size();
    if (bytes >= kBytesAtOnce) parse_batch();
  });
  parse_batch();
}

// Joins the neighbouring lines of each set.
void ForEachSetInFile(const fs::path& path, const Manifest& manifest, int threads,
                      const std::function<void(SavedSet)>& visit) {
  const auto identity = [](const SavedSet& set) {
    return std::tie(set.cell, set.prompt_id, set.repeat);
  };
  std::optional<SavedSet> current;
  ForEachSampleInFile(path, manifest, threads, [&](SavedSet one) {
    if (current && identity(*current) == identity(one)) {
      current->result.samples.push_back(std::move(one.result.samples[0]));
      for (const auto& [name, value] : one.marks.columns) {
        current->marks.columns[name].push_back(value[0]);
      }
      return;
    }
    if (current && one.cell < current->cell) {
      Refuse("{} is damaged: it is not in the order of its cells", path.string());
    }
    if (current) visit(std::move(*current));
    current = std::move(one);
  });
  if (current) visit(std::move(*current));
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

// The first release recorded no hash, so a cut in its file shows only by what the end lacks.
bool EndsAsItShould(const ResultsFolder& folder, const Manifest& manifest) {
  const Design& design = manifest.design;
  std::optional<SavedSet> last;
  try {
    ForEachSetInFile(folder.samples(), manifest, 1, [&](SavedSet set) { last = std::move(set); });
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
  return prompts_swept || last->prompt_id == PromptsFile(folder.prompts(), design).last_id();
}

}  // namespace

std::string FindDamageInSampleFiles(const ResultsFolder& folder, const Manifest& manifest) {
  for (const fs::path& path : {folder.samples(), folder.prompts()}) {
    if (!fs::exists(path)) return path.string() + " is missing";
  }
  const auto changed = [](const fs::path& path) {
    return path.string() + " is damaged or edited: it is not the file that manifest.json describes";
  };
  if (manifest.files) {
    if (!manifest.files->Describes(HashLines(folder.samples()))) return changed(folder.samples());
    if (HashLines(folder.prompts()) != manifest.files->prompts_hash) {
      return changed(folder.prompts());
    }
    return "";
  }
  // The first release wrote a new manifest before it removed the samples of the experiment before.
  // So the two are known to belong together only once they have been analysed.
  if (!manifest.complete && manifest.metrics.empty()) return changed(folder.samples());
  if (!EndsAsItShould(folder, manifest)) {
    return folder.samples().string() + " is damaged: it or prompts.jsonl is cut short";
  }
  return "";
}

void ReadSampleFiles(const ResultsFolder& folder, const Manifest& manifest, int threads,
                     const SetVisitor& visit) {
  constexpr size_t kTokensAtOnce = 1 << 16;
  const PromptsFile prompts(folder.prompts(), manifest.design);
  PromptHasher hasher(manifest.design);
  std::vector<SavedSet> batch;
  size_t tokens = 0;
  size_t position = 0;
  const auto add = [&](SavedSet set) {
    const PromptsFile::Record& prompt =
        prompts.Find(set.prompt_id, manifest.design.cells[set.cell]);
    set.references = prompt.references;
    // In an incomplete file the prompts cannot be counted, so an id that is a number is taken as
    // the prompt's place in its list.
    std::optional<size_t> number;
    if (!manifest.complete) {
      number = static_cast<size_t>(std::strtoull(set.prompt_id.c_str(), nullptr, 10));
    }
    set.prompt_hash = hasher.Hash(set, prompt.text, number);
    set.prompt_tokens = prompt.tokens;
    set.prompt_text = prompt.text;
    set.prompt_fields = prompt.other_fields;
    if (IsJudged(manifest)) set.marks.columns.try_emplace(kJudgeColumn);  // For an empty set.
    for (const Sample& sample : set.result.samples) tokens += sample.tokens.size() + 8;
    batch.push_back(std::move(set));
    ++position;
    if (tokens < kTokensAtOnce) return;
    visit(batch);
    batch.clear();
    tokens = 0;
  };

  std::span<const EmptySet> empty_sets;
  if (manifest.files) empty_sets = manifest.files->empty_sets;
  const auto add_empty_sets = [&] {
    while (!empty_sets.empty() && empty_sets[0].position == position) {
      const EmptySet& set = empty_sets[0];
      add({set.cell, set.prompt_id, set.repeat, {{}, set.model_rows, set.outcome}});
      empty_sets = empty_sets.subspan(1);
    }
  };
  add_empty_sets();
  ForEachSetInFile(folder.samples(), manifest, threads, [&](SavedSet set) {
    add(std::move(set));
    add_empty_sets();
  });
  visit(batch);
}

}  // namespace decodelab
