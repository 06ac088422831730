#include "decodelab/results/store/samples_reader.h"

#include <algorithm>
#include <cmath>
#include <utility>

#include "decodelab/base/strings.h"
#include "decodelab/base/system/interrupts.h"
#include "decodelab/base/system/thread_pool.h"
#include "decodelab/results/store/checksum.h"
#include "decodelab/results/store/sample_json.h"
#include "decodelab/results/store/samples_file.h"
#include "decodelab/results/store/upgrade.h"

namespace decodelab {
namespace {

// Joins the lines of samples.jsonl into sets, and puts the sets that have no line between them.
class SetJoiner {
 public:
  explicit SetJoiner(const Manifest& manifest) {
    if (manifest.files) empty_sets_ = manifest.files->empty_sets;
  }

  // `line` is a set of one sample.
  void Add(SavedSet line) {
    if (sets_.empty() || sets_.back().place() != line.place()) {
      AddEmptySets();
      sets_.push_back(std::move(line));
      return;
    }
    sets_.back().result.samples.push_back(std::move(line.result.samples[0]));
    for (const auto& [name, values] : line.marks.columns) {
      sets_.back().marks.columns[name].push_back(values[0]);
    }
  }

  // Hands over the sets so far, except the last, which may have more lines to come.
  void VisitWholeSets(const SetVisitor& visit) {
    if (sets_.empty()) return;
    visit(std::span(sets_).first(sets_.size() - 1));
    visited_ += sets_.size() - 1;
    sets_.erase(sets_.begin(), sets_.end() - 1);
  }

  void VisitRest(const SetVisitor& visit) {
    AddEmptySets();
    visit(sets_);
  }

 private:
  void AddEmptySets() {
    while (!empty_sets_.empty() && empty_sets_[0].position == visited_ + sets_.size()) {
      const EmptySet& set = empty_sets_[0];
      sets_.push_back({set.cell, set.prompt_id, set.repeat, {{}, set.model_rows, set.outcome}});
      empty_sets_ = empty_sets_.subspan(1);
    }
  }

  std::span<const EmptySet> empty_sets_;
  std::vector<SavedSet> sets_;
  size_t visited_ = 0;
};

// A line of samples.jsonl as a set of one sample.
SavedSet SetOfLine(const Json& line, size_t cell, bool has_target, const Strings& scores) {
  SavedSet set{cell, line.at("prompt_id"), line.at("repeat")};
  set.result.samples.push_back(SampleFromJson(line, has_target));
  set.result.model_rows = line.value("model_rows", int64_t{0});
  if (has_target) set.result.outcome = OutcomeFromJson(line);
  for (const std::string& name : scores) {
    const Json& score = line.at(name);
    set.marks.columns[name] = {score.is_null() ? NAN : score.get<double>()};
  }
  return set;
}

// The user's fields in a line of prompts.jsonl, under the names that the user gave them.
std::string OtherFields(const Json& line, const Design& design, bool scored) {
  Json fields = Json::object();
  for (const auto& [key, value] : line.items()) {
    if (IsOwnPromptKey(key, design, scored)) continue;
    const std::string name = key.starts_with(kRenamed) ? key.substr(kRenamed.size()) : key;
    fields[IsOwnPromptKey(name, design, scored) ? name : key] = value;
  }
  return DumpJson(fields);
}

PromptsFile::Record RecordOfLine(const Json& line, const Design& design) {
  const Json scores = line.value("token_model_logprobs", Json());
  const bool scored = scores.is_array() && std::ranges::all_of(scores, &Json::is_number);
  const Prompt prompt{.id = line.at("prompt_id"),
                      .text = line.at("prompt"),
                      .references = ReferencesFromJson(line),
                      .other_fields = OtherFields(line, design, scored)};
  PromptsFile::Record record{.input = {prompt, line.at("tokens")}};
  for (const std::string& name : design.columns) {
    if (line.contains(name)) record.settings.Set(name, ValueFromJson(line.at(name)));
  }
  if (scored) record.logprobs = scores.get<std::vector<double>>();
  return record;
}

bool HasAll(const Cell& cell, const Settings& settings) {
  return std::ranges::all_of(settings.values(), [&](const auto& setting) {
    const Value* value = cell.columns.Find(setting.first);
    return value != nullptr && *value == setting.second;
  });
}

}  // namespace

std::string FindDamageInSampleFiles(const ResultsFolder& folder, const Manifest& manifest) {
  for (const fs::path& path : {folder.samples(), folder.prompts()}) {
    if (!fs::exists(path)) return path.string() + " is missing";
  }
  if (!manifest.files) return FindDamageWithoutHashes(folder, manifest);
  const char* changed = " is damaged or edited: it is not the file that manifest.json describes";
  const std::string hash = HashLines(folder.samples());
  if (hash != manifest.files->samples_hash && hash != manifest.files->next_samples_hash) {
    return folder.samples().string() + changed;
  }
  if (HashLines(folder.prompts()) != manifest.files->prompts_hash) {
    return folder.prompts().string() + changed;
  }
  return "";
}

void ReadSampleFiles(const ResultsFolder& folder, const Manifest& manifest, int threads,
                     const SetVisitor& visit, const Strings& scores) {
  const std::vector<Cell>& cells = manifest.design.cells;
  std::map<std::string, size_t> cell_numbers;
  for (const Cell& cell : cells) cell_numbers.emplace(cell.label, cell_numbers.size());
  const auto parse = [&](const std::string& text, size_t number) {
    const std::string place = fmt::format("{}:{} is damaged", folder.samples().string(), number);
    const Json line = ParseJson(text, place);
    return ReadingJson(place, [&] {
      const auto found = cell_numbers.find(line.at("cell"));
      if (found == cell_numbers.end()) Refuse("{}: manifest.json has no such cell", place);
      const bool has_target = cells[found->second].target.has_value();
      return At(place, [&] { return SetOfLine(line, found->second, has_target, scores); });
    });
  };
  const PromptsFile prompts(folder.prompts(), manifest.design);
  const auto visit_with_tokens = [&](std::span<SavedSet> sets) {
    for (SavedSet& set : sets) {
      set.prompt_tokens = prompts.Find(set.prompt_id, cells.at(set.cell)).input.tokens;
    }
    visit(sets);
  };

  constexpr size_t kBytesAtOnce = 2 << 20;
  SetJoiner joiner(manifest);
  size_t last_cell = 0;
  std::vector<std::pair<std::string, size_t>> lines;  // With their numbers.
  size_t bytes = 0;
  const auto read_batch = [&] {
    ThrowIfInterrupted();
    std::vector<SavedSet> parsed(lines.size());
    ParallelFor(threads, lines.size(),
                [&](size_t i) { parsed[i] = parse(lines[i].first, lines[i].second); });
    for (SavedSet& line : parsed) {
      if (line.cell < std::exchange(last_cell, line.cell)) {
        Refuse("{} is damaged: it is not in the order of its cells", folder.samples().string());
      }
      joiner.Add(std::move(line));
    }
    joiner.VisitWholeSets(visit_with_tokens);
    lines.clear();
    bytes = 0;
  };
  ForEachLine(folder.samples(), [&](std::string_view line, size_t number) {
    if (!Trim(line).empty()) lines.emplace_back(line, number);
    bytes += line.size();
    if (bytes >= kBytesAtOnce) read_batch();
  });
  read_batch();
  joiner.VisitRest(visit_with_tokens);
}

PromptsFile::PromptsFile(const fs::path& path, const Design& design) : path_(path.string()) {
  ForEachLine(path, [&](std::string_view line, size_t number) {
    if (Trim(line).empty()) return;
    const std::string place = fmt::format("{}:{} is damaged", path_, number);
    Record record =
        ReadingJson(place, [&] { return RecordOfLine(ParseJson(line, place), design); });
    const std::string id = record.input.prompt.id;
    if (!records_.contains(id)) ids_.push_back(id);
    records_[id].push_back(std::move(record));
  });
}

const PromptsFile::Record& PromptsFile::Find(const std::string& id, const Cell& cell) const {
  const auto found = records_.find(id);
  if (found == records_.end()) {
    Refuse("{} is damaged: it has no prompt '{}', which the samples name", path_, id);
  }
  const std::vector<Record>& records = found->second;
  if (cell.input == 0) return records[0];
  // Of the records that fit the cell, it reads the last of those that name the most settings.
  const Record* best = nullptr;
  for (const Record& record : records) {
    if (!HasAll(cell, record.settings)) continue;
    if (best == nullptr || record.settings.values().size() >= best->settings.values().size()) {
      best = &record;
    }
  }
  return best != nullptr ? *best : records[0];
}

}  // namespace decodelab
