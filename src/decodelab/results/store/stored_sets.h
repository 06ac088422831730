// The way from a results folder to its sets: OpenIndex says which sets there are, SecureSamples in
// import.h returns the store with all of them that the folder has, and StoredSets reads them.
#pragma once

#include <optional>
#include <set>
#include <string>

#include "decodelab/results/store/manifest.h"
#include "decodelab/results/store/saved_set.h"
#include "decodelab/results/store/set_index.h"
#include "decodelab/results/store/store.h"

namespace decodelab {

// The index of the experiment that the folder was last given to. One that the store has lost is
// rebuilt, and one that is damaged is refused.
SetIndex OpenIndex(const ResultsFolder& folder, int threads);

// Any saved index that has the sets which `manifest` describes.
std::optional<SetIndex> FindIndexOf(const ResultsFolder& folder, const Manifest& manifest);

// The sets of `index`, without those that the store lacks and those of the prompts that are
// `left_out`. The index and the store must outlive the result.
SetSource StoredSets(const SetIndex& index, const StoreReader& store, int threads,
                     std::set<PromptId> left_out = {});

// The prompts of which the store lacks any set.
std::set<PromptId> UnfinishedPrompts(const SetIndex& index, const StoreReader& store);

// What an analysis can use of an experiment that may be unfinished.
struct Coverage {
  // A prompt is left out of every cell if any cell lacks a set of it, or if it ended ahead of its
  // turn.
  std::set<PromptId> left_out;
  bool has_prompts = false;  // Whether any are left.
  std::string missing;       // Says which sets the store lacks; empty if it has them all.
};
Coverage FindCoverage(const ResultsFolder& folder, const SetIndex& index, const StoreReader& store);

}  // namespace decodelab
