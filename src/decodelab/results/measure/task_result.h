// Everything that one set says about the task. NaN stands for what is undefined, or not valid for
// the set's strategy; docs/answers.md has the table.
#pragma once

#include <cmath>
#include <optional>
#include <vector>

#include "decodelab/results/measure/set_view.h"
#include "decodelab/results/measure/task_plan.h"
#include "decodelab/results/stats/answer_distribution.h"
#include "decodelab/results/stats/estimators.h"
#include "decodelab/results/store/saved_set.h"

namespace decodelab {

struct ResultAtK {
  double pass = NAN;
  double vote = NAN;
  double hit = NAN;
  double rows = NAN;
  double tokens = NAN;
};

struct Selection {
  std::optional<size_t> sample;
  double correct = NAN;
};

// Each list follows the plan's list of that kind.
struct TaskResult {
  double accuracy = NAN;
  double unjudged = NAN;
  std::vector<ResultAtK> at;
  AnswerDistribution distribution;
  std::vector<Selection> selections;
  std::vector<double> events;
  std::vector<double> columns;
  double normalizer = NAN;
  double normalizer_lower_bound = NAN;  // These two are those of a search.
  double normalizer_upper_bound = NAN;
};

// `view` is that of `saved`, with its n-grams.
TaskResult MeasureTask(const SavedSet& saved, const SetView& view, const WeightedSet& weighted,
                       const Events& events, const TaskPlan& plan);

}  // namespace decodelab
