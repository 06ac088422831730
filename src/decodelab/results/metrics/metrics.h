// The built-in metrics that need only the samples. measure/task_metrics.cc declares the others.
#pragma once

#include <vector>

#include "decodelab/results/metrics/metric_spec.h"

namespace decodelab {

struct TaskPlan;

// Those that have a value for each set.
std::vector<MetricSpec> SetMetrics(const TaskPlan& plan);
// Those that have one value for a whole cell.
std::vector<MetricSpec> CorpusMetrics();

// The metrics of a set, as a Registry holds them.
std::vector<Metric> BuiltinMetrics();
// Whether this entry of a Registry is one of those, and not a user's that has taken its name.
bool IsBuiltin(const Metric& metric);

}  // namespace decodelab
