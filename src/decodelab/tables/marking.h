// Gives each sample its marks: its answer, whether that is right, and the scorers' values.
#pragma once

#include <vector>

#include "decodelab/store/saved_set.h"
#include "decodelab/tables/task_plan.h"

namespace decodelab {

// Fills in the answers of the set, if the plan wants any, and whether they are right.
void MarkAnswers(const TaskPlan& plan, SavedSet& set);

// The sets of `source`, with all their marks. The scorers run here, once a sample, and their values
// are kept. `plan` must outlive the result.
SetSource MarkSets(const SetSource& source, const Design& design, const TaskPlan& plan,
                   const std::vector<SampleScorer>& scorers, int threads);

}  // namespace decodelab
