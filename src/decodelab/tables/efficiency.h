// How many independent samples one sample of each cell is worth, to each of its estimators.
#pragma once

#include "decodelab/tables/measure.h"

namespace decodelab {

// Writes efficiency.csv, if some cell has several repeats and independent draws to be set against.
// docs/methods.md defines its columns.
void WriteEfficiency(const fs::path& folder, const Design& design, const Measured& measured,
                     const TaskPlan& plan, int threads);

}  // namespace decodelab
