// Gives each sample its marks: its answer, and whether it is right.
#pragma once

#include "decodelab/api/resources.h"
#include "decodelab/results/measure/task_plan.h"
#include "decodelab/results/store/saved_set.h"

namespace decodelab {

// Fills in the answers of one set, and whether they are right. Mathematics is compared by its
// spelling alone.
void MarkSet(const Design& design, const TaskPlan& plan, SavedSet& set);

// The sets of `source`, which have their scores, with their answers and whether they are right.
// Mathematics is judged here, once. `design` and `plan` must outlive the result.
SetSource MarkSets(const SetSource& source, const Design& design, const TaskPlan& plan,
                   const Resources& resources);

}  // namespace decodelab
