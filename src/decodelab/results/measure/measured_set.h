// One set, with what has been worked out about it for the metrics and the tables to share. NaN
// stands for what is undefined, or not valid for the set's strategy; docs/answers.md has the table.
#pragma once

#include <cmath>
#include <optional>
#include <vector>

#include "decodelab/results/measure/task_plan.h"
#include "decodelab/results/stats/answer_distribution.h"
#include "decodelab/results/stats/at_k.h"
#include "decodelab/results/store/saved_set.h"

namespace decodelab {

struct ResultAtK {
  double pass = NAN;
  double vote = NAN;
  double weighted_vote = NAN;
  double hit = NAN;
  double rows = NAN;
  double tokens = NAN;
};

struct Selection {
  std::optional<size_t> sample;
  double correct = NAN;
};

// The values at `indices`, or none if there are none at all.
template <class T>
std::vector<T> ValuesAt(const std::vector<T>& values, std::span<const size_t> indices) {
  std::vector<T> chosen;
  if (values.empty()) return chosen;
  chosen.reserve(indices.size());
  for (const size_t i : indices) chosen.push_back(values[i]);
  return chosen;
}

// A column of scores, or else model_logprob or sampler_logprob.
std::vector<double> ValuesOfColumn(const SavedSet& set, const std::string& name);

// Returns `samples` itself if none failed. Otherwise it copies the others to `storage`.
std::span<const Sample> WithoutFailed(std::span<const Sample> samples,
                                      std::vector<Sample>& storage);

struct MeasuredSet {
  // `saved` has its marks. It and `cell` must outlive this object.
  MeasuredSet(const SavedSet& saved, const Cell& cell, const TaskPlan& plan);
  MeasuredSet(const MeasuredSet&) = delete;
  MeasuredSet& operator=(const MeasuredSet&) = delete;

  // The value of a metric that has `compute` or `of_set`, and otherwise NaN.
  [[nodiscard]] double ValueOf(const MetricSpec& metric) const;
  // The chance that one draw has the outcome 1, given an outcome of 1 or 0 for each sample.
  [[nodiscard]] double ChanceOf(std::span<const double> outcomes) const;

  const SavedSet& saved;
  const Cell& cell;
  WeightedSet weighted;
  std::vector<Estimator> estimators;
  std::vector<Estimate> estimates;
  SampleSet view;             // As users' metrics and selectors see it: without failed sequences.
  std::vector<ResultAtK> at;  // One for each K of the plan.
  AdaptiveVote adaptive;
  AnswerDistribution distribution;
  std::vector<Selection> selections;  // One for each selector of the plan.

 private:
  void MakeEstimates(const TaskPlan& plan);
  void MakeView(const TaskPlan& plan);
  void MeasureAtEachK(const TaskPlan& plan);
  [[nodiscard]] Selection Select(const Selector& selector) const;

  std::vector<size_t> indices_;  // Where each sample of `view` is in `saved`.
  std::vector<Sample> storage_;
};

}  // namespace decodelab
