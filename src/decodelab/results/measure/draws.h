// What intervals and tests must know of the draws behind a metric's value for a prompt.
#pragma once

#include <vector>

#include "decodelab/results/measure/task_plan.h"
#include "decodelab/results/store/saved_set.h"

namespace decodelab {

// Each sample's own value, for a score and for the built-in means that can be skewed. It is empty
// for any other metric, and leaves out the samples that have none.
std::vector<double> ValuesOfSamples(const Metric& metric, const SavedSet& set);

// How far one draw can move a prompt's value, as a part of that draw's own value. The prompt has
// this many `sets`.
double WeightOfOneDraw(const Metric& metric, const CellTask& cell, double sets);

// Whether the cell's sets can hold one sequence twice.
bool CanRepeat(const CellTask& cell);

// Whether the metric is a plain mean of a set without replacement. Such a mean describes the set,
// and is no estimate for the distribution that the set was drawn from.
bool DescribesOnlyTheSet(const Metric& metric, const CellTask& cell);

}  // namespace decodelab
