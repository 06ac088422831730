#include "decodelab/results/store/samples_file.h"

#include <fmt/ranges.h>

#include <algorithm>
#include <cmath>
#include <set>

#include "decodelab/base/system/thread_pool.h"
#include "decodelab/results/store/checksum.h"
#include "decodelab/results/store/sample_json.h"

namespace decodelab {
namespace {

// The lines are made in parallel, and only a few megabytes of them at once, however large a set is.
void ForEachSampleLine(const Design& design, std::span<const SavedSet> sets, int threads,
                       const std::function<void(const std::string&)>& visit) {
  constexpr size_t kTokensAtOnce = 1 << 15;
  constexpr size_t kTokensForOtherFields = 4;
  std::vector<std::pair<const SavedSet*, size_t>> samples;
  size_t tokens = 0;
  const auto visit_batch = [&] {
    Strings lines(samples.size());
    ParallelFor(threads, samples.size(), [&](size_t i) {
      lines[i] = DumpJson(SampleRecord(design, *samples[i].first, samples[i].second)) + '\n';
    });
    for (const std::string& line : lines) visit(line);
    samples.clear();
    tokens = 0;
  };
  for (const SavedSet& set : sets) {
    for (size_t i = 0; i < set.result.samples.size(); ++i) {
      samples.emplace_back(&set, i);
      tokens += set.result.samples[i].tokens.size() + kTokensForOtherFields;
      if (tokens >= kTokensAtOnce) visit_batch();
    }
  }
  visit_batch();
}

// Returns the hash of the lines, and a list of the empty sets, which have no line.
SampleFiles WriteSampleLines(AtomicFile& file, const Design& design, const SetSource& source,
                             int threads) {
  SampleFiles files;
  Hasher hasher;
  size_t position = 0;
  source([&](std::span<const SavedSet> sets) {
    for (const SavedSet& set : sets) {
      if (set.result.samples.empty()) {
        files.empty_sets.push_back({position, set.cell, set.prompt_id, set.repeat,
                                    set.result.model_rows, set.result.outcome});
      }
      ++position;
    }
    ForEachSampleLine(design, sets, threads, [&](const std::string& line) {
      file.Write(line);
      hasher.Bytes(line);
    });
  });
  files.samples_hash = hasher.Hex();
  return files;
}

Json PromptRecord(const SetIndex& index, const StoreReader& store, const SetId& id) {
  const InputPrompt& each = index.PromptOf(id);
  Json record{{"prompt_id", each.prompt.id}, {"prompt", each.prompt.text}, {"tokens", each.tokens}};
  const bool scored = index.inputs[id.input].scored;
  const Json other = ParseOwnJson(each.prompt.other_fields);
  for (const auto& [key, value] : other.items()) {
    record[IsOwnPromptKey(key, index.design, scored) ? std::string(kRenamed) + key : key] = value;
  }
  if (scored && store.Has(index.Key(id))) {
    record["token_model_logprobs"] = store.Read(index.Key(id)).samples.at(0).token_model_logprobs;
  }
  return record;
}

// Whether the inputs differ in a template, or in how a chat is made.
bool FormatsDiffer(const SetIndex& index) {
  const auto format_of = [](const Input& input) {
    Settings format = input.settings;
    for (const std::string& name : ModelColumns()) format.Erase(name);
    for (const std::string_view name :
         {option::kPrompts.name, option::kTruncate.name, option::kMaxNewTokens.name}) {
      format.Erase(name);
    }
    return format;
  };
  const Settings first = format_of(index.inputs[0]);
  return std::ranges::any_of(index.inputs,
                             [&](const Input& input) { return format_of(input) != first; });
}

// A later input's record is left out where it would say the same as the first input's. Where
// formats differ, nearly all records do, so then each is written and names its settings.
void ForEachLineOfPrompts(const SetIndex& index, const StoreReader& store,
                          const std::function<void(const std::string&)>& visit) {
  const auto same_as_first = [&](size_t input, size_t p) {
    return p < index.inputs[0].prompts.size() && p < index.inputs[input].prompts.size() &&
           PromptRecord(index, store, {input, p}) == PromptRecord(index, store, {0, p});
  };
  std::vector<bool> same_in_all(index.inputs[0].prompts.size(), true);  // By prompt.
  for (size_t input = 1; input < index.inputs.size(); ++input) {
    for (size_t p = 0; p < same_in_all.size(); ++p) {
      same_in_all[p] = same_in_all[p] && same_as_first(input, p);
    }
  }

  const bool formats_differ = FormatsDiffer(index);
  for (size_t i = 0; i < index.inputs.size(); ++i) {
    const Input& input = index.inputs[i];
    const bool truncated = input.settings.Has(option::kMaxNewTokens.name);
    for (size_t p = 0; p < input.prompts.size(); ++p) {
      // A truncated cell also has the settings of the untruncated input, so it would read that
      // input's record unless it had one that names its max_new_tokens.
      const bool same_for_all = p < same_in_all.size() && same_in_all[p];
      const bool needs_own = formats_differ || (truncated && !same_for_all);
      if (i > 0 && !needs_own && same_as_first(i, p)) continue;
      Json record = PromptRecord(index, store, {i, p});
      if (i > 0 || needs_own || input.settings.Has(option::kPrompts.name)) {
        record.update(SettingsToJson(input.settings));
      }
      visit(DumpJson(record) + '\n');
    }
  }
}

// Returns the origins of the stored sets. It warns if those of one model have several, or if
// one has failed its check.
Strings CheckOrigins(const SetIndex& index, const StoreReader& store) {
  std::set<std::string> all;
  std::map<size_t, std::set<std::string>> by_model;
  const auto add = [&](const SetId& id) {
    const Hash128 key = index.Key(id);
    if (!store.Has(key) || store.Origin(key).empty()) return;
    all.insert(store.Origin(key));
    by_model[index.inputs[id.input].model].insert(store.Origin(key));
  };
  index.ForEachScoring(add);
  index.ForEachSet(add);
  if (std::ranges::any_of(by_model, [](const auto& each) { return each.second.size() > 1; })) {
    Warn(fmt::format("these results mix builds, backends or CPUs, which agree only to rounding: {}",
                     fmt::join(all, "; ")));
  }
  for (const std::string& origin : all) {
    if (origin.find(kAfterFailedCheck) == std::string::npos) continue;
    Warn(
        "a fused kernel for attention failed its check, so the slower reference made these "
        "results, which are right: " +
        origin);
  }
  return {all.begin(), all.end()};
}

}  // namespace

Json CellFields(const Design& design, size_t cell) {
  Json record{{"cell", design.cells[cell].label}};
  for (const std::string& name : design.columns) {
    const Value* value = design.cells[cell].columns.Find(name);
    record[name] = value != nullptr ? ToJson(*value) : Json();
  }
  return record;
}

Json AnswerToJson(const std::optional<std::string>& answer) {
  return answer ? Json(*answer) : Json();
}

Json CorrectToJson(double correct) { return std::isnan(correct) ? Json() : Json(correct > 0); }

Json SampleRecord(const Design& design, const SavedSet& set, size_t i) {
  Json record = CellFields(design, set.cell);
  record["prompt_id"] = set.prompt_id;
  record["repeat"] = set.repeat;
  record["index"] = i;
  AddSampleFields(set.result.samples[i], record);
  record["model_rows"] = set.result.model_rows;
  AddOutcomeFields(set.result.outcome, record);
  // A user's own setting or scorer may have one of these names, and keeps it.
  const Marks& marks = set.marks;
  for (const auto& [name, values] : marks.columns) record.emplace(name, values[i]);
  if (!marks.answers.empty()) record.emplace("answer", AnswerToJson(marks.answers[i]));
  if (!marks.correct.empty()) record.emplace("correct", CorrectToJson(marks.correct[i]));
  return record;
}

bool IsOwnPromptKey(std::string_view key, const Design& design, bool scored) {
  return key == "prompt_id" || key == "prompt" || key == "tokens" ||
         (scored && key == "token_model_logprobs") || std::ranges::count(design.columns, key) > 0;
}

std::string HashSampleLines(const Design& design, const SetSource& sets, int threads) {
  Hasher hasher;
  sets([&](std::span<const SavedSet> some) {
    ForEachSampleLine(design, some, threads, [&](const std::string& line) { hasher.Bytes(line); });
  });
  return hasher.Hex();
}

std::string HashPromptLines(const SetIndex& index, const StoreReader& store) {
  Hasher hasher;
  ForEachLineOfPrompts(index, store, [&](const std::string& line) { hasher.Bytes(line); });
  return hasher.Hex();
}

SampleFiles WriteSampleFiles(const ResultsFolder& folder, const SetIndex& index,
                             const StoreReader& store, const SetSource& sets, int threads) {
  AtomicFile samples(folder.samples());
  SampleFiles files = WriteSampleLines(samples, index.design, sets, threads);
  AtomicFile prompts(folder.prompts());
  ForEachLineOfPrompts(index, store, [&](const std::string& line) { prompts.Write(line); });
  prompts.Commit();
  samples.Commit();
  files.prompts_hash = HashLines(folder.prompts());
  files.origins = CheckOrigins(index, store);
  return files;
}

void ReplaceMarksInSamplesFile(const ResultsFolder& folder, const Manifest& manifest,
                               const SetSource& sets, const std::string& judge, int threads) {
  // Without a hash the file is not known to be intact, and a new one would hide any damage.
  if (!manifest.files) return;
  AtomicFile file(folder.samples());
  SampleFiles files = *manifest.files;
  files.samples_hash = HashLines(folder.samples());
  files.next_samples_hash = WriteSampleLines(file, manifest.design, sets, threads).samples_hash;
  if (files.next_samples_hash == files.samples_hash) return;
  // Until the new file is in place, it is not known whose scores the file has.
  if (!judge.empty() && judge != files.judge) files.judge.clear();
  RecordSampleFiles(folder, files);
  file.Commit();
  if (!judge.empty()) files.judge = judge;
  files.samples_hash = std::exchange(files.next_samples_hash, "");
  RecordSampleFiles(folder, files);
}

}  // namespace decodelab
