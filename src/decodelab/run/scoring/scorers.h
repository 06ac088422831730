// Runs scorers over sets. The scores of one that has a fingerprint are stored, and computed once.
#pragma once

#include <vector>

#include "decodelab/api/resources.h"
#include "decodelab/results/store/folder.h"
#include "decodelab/results/store/saved_set.h"

namespace decodelab {

// The sets of `source`, with a column for each scorer. The scorers run here, and not when the
// result is read. Needs the folder's lock.
SetSource ScoreSets(const SetSource& source, const Design& design,
                    std::vector<SampleScorer> scorers, const ResultsFolder& folder,
                    const Resources& resources);

}  // namespace decodelab
