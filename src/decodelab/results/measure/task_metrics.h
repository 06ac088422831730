// The metrics of a task, by name. docs/answers.md defines each.
#pragma once

#include <fmt/format.h>

#include <functional>
#include <string>
#include <string_view>
#include <vector>

#include "decodelab/results/measure/distances.h"
#include "decodelab/results/measure/task_result.h"

namespace decodelab {

constexpr const char* kUnjudgedRate = "unjudged_rate";

// Its Metric has no `compute`: the value is a part of the set's TaskResult.
struct TaskMetric {
  Metric metric;
  std::function<double(const TaskResult&)> value;
  // Whether a cell has no mean of it if any of its sets ran out of rows. Otherwise only the prompt
  // of such a set has no value.
  bool needs_every_set = false;
  bool is_bound = false;  // Whether it holds even for a set that ran out of rows.
  // Set for accuracy and pass@k: how a set without replacement estimates it.
  std::optional<Estimator> distinct_estimator{};
  // Set for a metric of all the repeats of a prompt together. Its `value` is then NaN.
  std::function<double(const Distances&)> distance{};
};

// Those that the plan gives. One that has the name of a metric or a column of the user's is left
// out.
std::vector<TaskMetric> TaskMetricsOf(const TaskPlan& plan);

// One of each kind, with K or NAME for the part of a name that varies.
std::vector<Metric> KindsOfTaskMetric();

// Such as "hit_at_16", from "hit". `k` is a number, or "K" for the whole kind.
std::string NameAtK(std::string_view kind, const auto& k) {
  return fmt::format("{}_at_{}", kind, k);
}
// "hit", from "hit_at_16" or "hit_at_K". Empty for a name of any other form.
std::string_view KindOfMetric(std::string_view name);
// Such as "vote_accuracy".
std::string NameOfAccuracy(const Selector& selector);

}  // namespace decodelab
