#include "decodelab/store/samples_file.h"

#include <set>

#include "decodelab/store/prompts_file.h"
#include "decodelab/store/sample_json.h"
#include "decodelab/store/stored_sets.h"
#include "decodelab/system/thread_pool.h"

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

Strings Origins(const SetIndex& index, const StoreReader& store) {
  std::set<std::string> origins;
  const auto add = [&](const SetId& id) {
    const Hash128 key = index.Key(id);
    if (store.Has(key)) origins.insert(store.Origin(key));
  };
  index.ForEachScoring(add);
  index.ForEachSet(add);
  origins.erase("");
  return {origins.begin(), origins.end()};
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

Json SampleRecord(const Design& design, const SavedSet& set, size_t i) {
  Json record = CellFields(design, set.cell);
  record["prompt_id"] = set.prompt_id;
  record["repeat"] = set.repeat;
  record["index"] = i;
  AddSampleFields(set.result.samples[i], record);
  record["model_rows"] = set.result.model_rows;
  return record;
}

SampleFiles WriteSampleFiles(const ResultsFolder& folder, const SetIndex& index,
                             const StoreReader& store, int threads) {
  SampleFiles files;
  AtomicFile file(folder.samples());
  Hasher hasher;
  size_t position = 0;
  ReadStoredSets(index, store, threads, [&](std::span<const SavedSet> sets) {
    for (const SavedSet& set : sets) {
      if (set.result.samples.empty()) {
        files.empty_sets.push_back(
            {position, set.cell, set.prompt_id, set.repeat, set.result.model_rows});
      }
      ++position;
    }
    ForEachSampleLine(index.design, sets, threads, [&](const std::string& line) {
      file.Write(line);
      hasher.Bytes(line);
    });
  });
  files.samples_hash = hasher.Hex();
  files.prompts_hash = WritePromptsFile(folder.prompts(), index, store);
  files.origins = Origins(index, store);
  file.Commit();
  return files;
}

}  // namespace decodelab
