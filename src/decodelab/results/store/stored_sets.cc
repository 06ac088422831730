#include "decodelab/results/store/stored_sets.h"

#include <fmt/ranges.h>

#include <algorithm>
#include <set>
#include <unordered_map>

#include "decodelab/base/strings.h"
#include "decodelab/base/system/interrupts.h"
#include "decodelab/base/system/thread_pool.h"
#include "decodelab/results/store/import.h"
#include "decodelab/results/store/queues.h"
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
                    const std::set<PromptId>& left_out, const SetVisitor& visit) {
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
    if (!store.Has(key) || left_out.contains({id.input, id.prompt})) return;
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

struct MissingSets {
  size_t total = 0;
  size_t missing = 0;
  std::set<PromptId> prompts;
};

MissingSets FindMissingSets(const SetIndex& index, const StoreReader& store, bool with_scorings) {
  MissingSets found;
  const auto count = [&](const SetId& id) {
    ++found.total;
    if (store.Has(index.Key(id))) return;
    ++found.missing;
    found.prompts.insert({id.input, id.prompt});
  };
  if (with_scorings) index.ForEachScoring(count);
  index.ForEachSet(count);
  return found;
}

std::string NameFirstPrompts(const SetIndex& index, const std::set<PromptId>& prompts) {
  constexpr size_t kMostNamed = 12;
  std::vector<PromptId> in_order(prompts.begin(), prompts.end());
  std::ranges::stable_sort(in_order, {}, &PromptId::prompt);
  Strings ids;
  for (const auto& [input, prompt] : in_order) {
    if (ids.size() == kMostNamed) {
      ids.emplace_back("...");
      break;
    }
    ids.push_back(index.PromptOf({input, prompt}).prompt.id);
  }
  return fmt::format("{} ({})", Count(prompts.size(), "prompt"), fmt::join(ids, ", "));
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

SetSource StoredSets(const SetIndex& index, const StoreReader& store, int threads,
                     std::set<PromptId> left_out) {
  return [&, threads, left_out = std::move(left_out)](const SetVisitor& visit) {
    ReadStoredSets(index, store, threads, left_out, visit);
  };
}

std::set<PromptId> UnfinishedPrompts(const SetIndex& index, const StoreReader& store) {
  return FindMissingSets(index, store, /*with_scorings=*/true).prompts;
}

Coverage FindCoverage(const ResultsFolder& folder, const SetIndex& index,
                      const StoreReader& store) {
  // A rebuilt index serves only the tables, which do not use the scorings of prompts.
  const auto [total, missing, unfinished] = FindMissingSets(index, store, !index.is_rebuilt());
  if (missing == 0) return {.left_out = {}, .has_prompts = total > 0, .missing = ""};

  // Other cells may have the same prompt in another input, as with another model or template.
  const std::vector<std::vector<uint64_t>> hashes = PairingHashes(index);
  std::set<PromptId> unusable = PromptsAheadOfTurn(folder, index, unfinished);
  unusable.insert(unfinished.begin(), unfinished.end());
  std::set<uint64_t> unusable_hashes;
  for (const auto& [input, prompt] : unusable) unusable_hashes.insert(hashes.at(input).at(prompt));

  Coverage coverage;
  std::set<uint64_t> used;
  for (size_t input = 0; input < hashes.size(); ++input) {
    for (size_t prompt = 0; prompt < hashes[input].size(); ++prompt) {
      if (unusable_hashes.contains(hashes[input][prompt])) {
        coverage.left_out.insert({input, prompt});
      } else {
        used.insert(hashes[input][prompt]);
      }
    }
  }
  coverage.has_prompts = !used.empty();
  coverage.missing = fmt::format("{} of {} {} missing, for {}", missing, Count(total, "set"),
                                 missing == 1 ? "is" : "are", NameFirstPrompts(index, unfinished));
  if (unusable.size() > unfinished.size()) {
    coverage.missing +=
        ". Prompts that ended while an earlier one went on are left out, since their replies are "
        "shorter";
  }
  if (coverage.has_prompts) {
    coverage.missing += fmt::format(". These results are those of {} that every cell has finished",
                                    Count(used.size(), "prompt"));
  }
  return coverage;
}

}  // namespace decodelab
