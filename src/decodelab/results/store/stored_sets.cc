#include "decodelab/results/store/stored_sets.h"

#include <fmt/ranges.h>

#include <set>

#include "decodelab/base/strings.h"
#include "decodelab/base/system/interrupts.h"
#include "decodelab/base/system/thread_pool.h"

namespace decodelab {

void ReadStoredSets(const SetIndex& index, const StoreReader& store, int threads,
                    const SetVisitor& visit) {
  constexpr size_t kBytesAtOnce = 2 << 20;
  constexpr size_t kBytesBesideRecord = 512;  // So that a batch of empty sets is bounded too.
  PromptHasher hasher(index.design);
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
    const InputPrompt& prompt = index.PromptOf(id);
    SavedSet& set = sets.emplace_back(id.cell.value(), prompt.prompt.id, id.repeat);
    set.references = prompt.prompt.references;
    set.prompt_hash = hasher.Hash(set, prompt.prompt.text, id.prompt + 1);
    set.prompt_tokens = prompt.tokens;
    set.prompt_text = prompt.prompt.text;
    set.prompt_fields = prompt.prompt.other_fields;
    keys.push_back(key);
    bytes += store.Bytes(key) + kBytesBesideRecord;
    if (bytes >= kBytesAtOnce) read_batch();
  });
  read_batch();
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
