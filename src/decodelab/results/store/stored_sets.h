// An experiment's sets, read from the store.
#pragma once

#include <string>

#include "decodelab/results/store/saved_set.h"
#include "decodelab/results/store/set_index.h"
#include "decodelab/results/store/store.h"

namespace decodelab {

// Those that the store lacks are left out.
void ReadStoredSets(const SetIndex& index, const StoreReader& store, int threads,
                    const SetVisitor& visit);

// Says which sets the store lacks; empty if it has them all.
std::string DescribeMissingSets(const SetIndex& index, const StoreReader& store);

}  // namespace decodelab
