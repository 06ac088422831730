#include "decodelab/results/store/stored_sets.h"

#include <fmt/ranges.h>

#include <set>
#include <unordered_map>

#include "decodelab/base/strings.h"
#include "decodelab/base/system/interrupts.h"
#include "decodelab/base/system/thread_pool.h"
#include "decodelab/results/store/import.h"
#include "decodelab/results/store/saved_experiment.h"
#include "decodelab/results/store/upgrade.h"

namespace decodelab {
namespace {

// Gives each prompt of each input a hash, which is equal for prompts that comparisons pair up.
//
// The id decides, with one exception. Where `prompts` is swept, an id that is just the record's
// number, as a default id is, says nothing about another list. There the text decides: the one
// that the first cell of that list has, since a template or a chat changes the text of the others.
std::vector<std::vector<uint64_t>> PairingHashes(const SetIndex& index) {
  const bool prompts_swept = std::ranges::count(index.design.columns, option::kPrompts.name) > 0;
  std::vector<std::vector<uint64_t>> hashes(index.inputs.size());
  std::map<std::string, std::unordered_map<std::string, uint64_t>> first_texts;  // By list and id.
  for (const Cell& cell : index.design.cells) {
    std::vector<uint64_t>& of_input = hashes[cell.input];
    if (!of_input.empty()) continue;
    auto& first_text = first_texts[cell.columns.Get(option::kPrompts)];
    std::unordered_map<uint64_t, size_t> occurrences;
    for (const InputPrompt& each : index.inputs[cell.input].prompts) {
      const Prompt& prompt = each.prompt;
      if (prompts_swept && prompt.id == std::to_string(of_input.size() + 1)) {
        const uint64_t own_text = Hasher().Field("text").Field(prompt.text).Short()[0];
        const uint64_t text = first_text.try_emplace(prompt.id, own_text).first->second;
        of_input.push_back(Chain(text, occurrences[text]++));
      } else {
        of_input.push_back(Hasher().Field("id").Field(prompt.id).Short()[0]);
      }
    }
  }
  return hashes;
}

void ReadStoredSets(const SetIndex& index, const StoreReader& store, int threads,
                    const SetVisitor& visit) {
  constexpr size_t kBytesAtOnce = 2 << 20;
  constexpr size_t kBytesBesideRecord = 512;  // This bounds a batch of empty sets too.
  const std::vector<std::vector<uint64_t>> hashes = PairingHashes(index);
  std::vector<SavedSet> sets;
  std::vector<Hash128> keys;
  size_t bytes = 0;
  const auto read_batch = [&] {
    ThrowIfInterrupted();
    ParallelFor(threads, sets.size(), [&](size_t i) { sets[i].result = store.Read(keys[i]); });
    visit(sets);
    sets.clear();
    keys.clear();
    bytes = 0;
  };
  index.ForEachSet([&](const SetId& id) {
    const Hash128 key = index.Key(id);
    if (!store.Has(key)) return;
    const InputPrompt& each = index.PromptOf(id);
    sets.push_back({.cell = id.cell.value(),
                    .prompt_id = each.prompt.id,
                    .repeat = id.repeat,
                    .references = each.prompt.references,
                    .prompt_hash = hashes[id.input][id.prompt],
                    .prompt_tokens = each.tokens,
                    .prompt_text = each.prompt.text,
                    .prompt_fields = each.prompt.other_fields,
                    .settings = &index.design.cells[*id.cell].columns,
                    .tokenizer_hash = index.models[index.inputs[id.input].model].tokenizer_hash});
    keys.push_back(key);
    bytes += store.Bytes(key) + kBytesBesideRecord;
    if (bytes >= kBytesAtOnce) read_batch();
  });
  read_batch();
}

}  // namespace

SetIndex OpenIndex(const ResultsFolder& folder, int threads) {
  const std::optional<Manifest> manifest = FindManifest(folder);
  fs::path path = folder.IndexPath(HashSavedExperiment(folder));
  // An edit to experiment.yaml changes its hash, but the manifest still names the index.
  if (!fs::exists(path) && manifest) path = folder.IndexPath(manifest->experiment);
  if (!fs::exists(path)) return RebuildIndex(folder, threads);

  std::optional<SetIndex> index = SetIndex::Load(path);
  if (!index || (manifest && IsDamagedIndexOfFormat1(*index, folder, *manifest))) {
    Refuse("{} is damaged; run the experiment again into this folder to write it anew",
           path.string());
  }
  return std::move(*index);
}

std::optional<SetIndex> FindIndexOf(const ResultsFolder& folder, const Manifest& manifest) {
  std::vector<fs::path> paths{folder.IndexPath(manifest.experiment)};  // The likeliest is first.
  std::error_code missing;
  paths.insert(paths.end(), fs::directory_iterator(folder.indexes(), missing), {});
  for (const fs::path& path : paths) {
    std::optional<SetIndex> index = SetIndex::Load(path);
    if (index && manifest.HasSetsOf(*index)) return index;
  }
  return std::nullopt;
}

SetSource StoredSets(const SetIndex& index, const StoreReader& store, int threads) {
  return [&, threads](const SetVisitor& visit) { ReadStoredSets(index, store, threads, visit); };
}

std::string DescribeMissingSets(const SetIndex& index, const StoreReader& store) {
  size_t total = 0;
  size_t missing = 0;
  std::set<std::pair<size_t, size_t>> prompts;  // (prompt, input)
  const auto count = [&](const SetId& id) {
    ++total;
    if (store.Has(index.Key(id))) return;
    ++missing;
    prompts.emplace(id.prompt, id.input);
  };
  index.ForEachScoring(count);
  index.ForEachSet(count);
  if (missing == 0) return "";

  constexpr size_t kMostNamed = 12;
  Strings ids;
  for (const auto& [prompt, input] : prompts) {
    if (ids.size() == kMostNamed) {
      ids.emplace_back("...");
      break;
    }
    ids.push_back(index.PromptOf({input, prompt}).prompt.id);
  }
  return fmt::format("{} of {} are missing, for {} ({})", missing, Count(total, "set"),
                     Count(prompts.size(), "prompt"), fmt::join(ids, ", "));
}

}  // namespace decodelab
