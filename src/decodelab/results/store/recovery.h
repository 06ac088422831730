// samples.jsonl and the store are two copies of the same samples. This makes sure that the store
// has its copy before the other is replaced.
#pragma once

#include <optional>

#include "decodelab/results/store/folder.h"
#include "decodelab/results/store/set_index.h"
#include "decodelab/results/store/store.h"

namespace decodelab {

// The index of the experiment that the folder was last given to; empty if the store has none.
// Refuses one that is damaged.
std::optional<SetIndex> LoadCurrentIndex(const ResultsFolder& folder);

// Returns the store, once it has every set of samples.jsonl: those that it has lost are copied back
// from there. Where that cannot be done, or cannot be known, it refuses. `known` is an index that
// may be the file's, or null. Needs the folder's lock.
StoreReader SecureSamples(const ResultsFolder& folder, const SetIndex* known, int threads);

// Copies a prompts.jsonl that is not the manifest's into the store. SecureSamples does so too.
void KeepPromptsIfChanged(const ResultsFolder& folder);

}  // namespace decodelab
