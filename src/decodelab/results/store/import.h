// The store is the source of all samples, and samples.jsonl is exported from it. This is the one
// way back: it imports from that file what the store has lost.
#pragma once

#include "decodelab/results/store/folder.h"
#include "decodelab/results/store/set_index.h"
#include "decodelab/results/store/store.h"

namespace decodelab {

// Makes an index from the manifest and the exported files, and refuses them if they are damaged.
// They lack some of what goes into a key, such as a record's text before its template. So this
// index has keys of its own and is never saved: only `run` can bring back the true one.
SetIndex RebuildIndex(const ResultsFolder& folder, int threads);

// Returns the store, once samples.jsonl and prompts.jsonl can be replaced with no loss. The sets
// that only they have are imported, and a file that was edited is copied into store/changed. Where
// that cannot be done, it refuses. `known` is an index that may be theirs, or null. Needs the
// folder's lock.
StoreReader SecureSamples(const ResultsFolder& folder, const SetIndex* known, int threads);

// Copies prompts.jsonl into store/changed if it was edited. SecureSamples does so too.
void KeepPromptsIfChanged(const ResultsFolder& folder);

}  // namespace decodelab
