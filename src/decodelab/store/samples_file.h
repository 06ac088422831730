// Writes samples.jsonl from the store. Its order is fixed, so that runs that were resumed or
// sharded give the same bytes.
#pragma once

#include "decodelab/store/manifest.h"
#include "decodelab/store/saved_set.h"
#include "decodelab/store/store.h"

namespace decodelab {

// The label and the settings of a cell, as results show them.
Json CellFields(const Design& design, size_t cell);

// The line for sample number `i` of a set.
Json SampleRecord(const Design& design, const SavedSet& set, size_t i);

// Writes prompts.jsonl too. Call SecureSamples first.
SampleFiles WriteSampleFiles(const ResultsFolder& folder, const SetIndex& index,
                             const StoreReader& store, int threads);

}  // namespace decodelab
