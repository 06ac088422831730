// The way from a results folder to its sets: OpenIndex says which sets there are, SecureSamples in
// import.h returns the store with all of them that the folder has, and StoredSets reads them.
#pragma once

#include <optional>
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

// The sets of `index`, without those that the store lacks. Both must outlive the result.
SetSource StoredSets(const SetIndex& index, const StoreReader& store, int threads);

// Says which sets the store lacks; empty if it has them all.
std::string DescribeMissingSets(const SetIndex& index, const StoreReader& store);

}  // namespace decodelab
