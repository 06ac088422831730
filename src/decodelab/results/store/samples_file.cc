#include "decodelab/results/store/samples_file.h"

#include <cmath>
#include <set>

#include "decodelab/base/system/thread_pool.h"
#include "decodelab/results/store/checksum.h"
#include "decodelab/results/store/prompts_file.h"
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

// Returns the hash of the lines, and the sets that have none.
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

// The origins of the stored sets, by their precision.
std::map<std::string, std::set<std::string>> OriginsByPrecision(const SetIndex& index,
                                                                const StoreReader& store) {
  std::map<std::string, std::set<std::string>> origins;
  const auto add = [&](const SetId& id) {
    const Hash128 key = index.Key(id);
    if (!store.Has(key) || store.Origin(key).empty()) return;
    origins[index.models[index.inputs[id.input].model].precision].insert(store.Origin(key));
  };
  index.ForEachScoring(add);
  index.ForEachSet(add);
  return origins;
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

std::string HashSampleLines(const Design& design, const SetSource& sets, int threads) {
  Hasher hasher;
  sets([&](std::span<const SavedSet> some) {
    ForEachSampleLine(design, some, threads, [&](const std::string& line) { hasher.Bytes(line); });
  });
  return hasher.Hex();
}

SampleFiles WriteSampleFiles(const ResultsFolder& folder, const SetIndex& index,
                             const StoreReader& store, const SetSource& sets, int threads) {
  AtomicFile file(folder.samples());
  SampleFiles files = WriteSampleLines(file, index.design, sets, threads);
  files.prompts_hash = WritePromptsFile(folder.prompts(), index, store);
  std::set<std::string> origins;
  for (const auto& [precision, of_precision] : OriginsByPrecision(index, store)) {
    origins.insert(of_precision.begin(), of_precision.end());
    files.mixes_origins = files.mixes_origins || of_precision.size() > 1;
  }
  files.origins.assign(origins.begin(), origins.end());
  file.Commit();
  return files;
}

void ReplaceMarksInSamplesFile(const ResultsFolder& folder, const Manifest& manifest,
                               const SetSource& sets, const std::string& judge, int threads) {
  AtomicFile file(folder.samples());
  SampleFiles files = manifest.files.value();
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
