// Puts the built-in metrics and a user's together. A user's metric or scorer replaces any built-in
// metric of its name, and takes on none of its words or traits.
#pragma once

#include <vector>

#include "decodelab/results/measure/task_plan.h"

namespace decodelab {

// What a user is told who asks for a member of a family that the analysis lacks.
constexpr const char* kAddK = "add its K to `at`";

// Every metric, in the order of the tables, including those that this plan is missing.
std::vector<MetricSpec> DeclareMetrics(const TaskPlan& plan, const Registry& registry);
// Those of `list metrics`, with K or NAME for the part of a name that varies.
std::vector<MetricSpec> ListedMetrics(const Registry& registry);
// Those that do not depend on the options of an analysis. The manifest records them, so that a
// later analysis can tell which of them its program lacks.
std::vector<MetricSpec> MetricsOfProgram(const Registry& registry);

// task_metrics.cc declares these built-in metrics, and metrics/metrics.h has the others.
std::vector<MetricSpec> TaskMetrics(const TaskPlan& plan);
std::vector<MetricSpec> ModelMetrics(const TaskPlan& plan);      // In model_metrics.cc.
std::vector<MetricSpec> ReasoningMetrics(const TaskPlan& plan);  // In reasoning_metrics.cc.
MetricSpec FailureRate(const TaskPlan& plan);
MetricSpec MeanOfJudge();
// The mean of a column of scores, which is a scorer's or one of another engine's file.
MetricSpec MeanOfColumn(const Metric& column);

}  // namespace decodelab
