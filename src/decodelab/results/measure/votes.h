// What independent draws would give, as one set tells it: pass@K, and votes of each kind.
#pragma once

#include <span>

#include "decodelab/results/measure/measured_set.h"

namespace decodelab {

// `weighted` must stand for independent draws, and the set must be marked. This fills in the
// results at the plan's first values of K, and returns that of `until_lead`, if the plan has one.
AdaptiveVote MeasureVotes(const SavedSet& saved, const Cell& cell, const WeightedSet& weighted,
                          const TaskPlan& plan, std::span<ResultAtK> results);

}  // namespace decodelab
