#include "decodelab/results/measure/draws.h"

#include <algorithm>
#include <cmath>

#include "decodelab/base/values.h"
#include "decodelab/results/measure/task_metrics.h"
#include "decodelab/results/metrics/metrics.h"

namespace decodelab {

std::vector<double> ValuesOfSamples(const Metric& metric, const SavedSet& set) {
  std::vector<double> values;
  if (metric.compute) {
    for (const Sample& sample : set.result.samples) {
      const std::optional<double> value = ValueOfSample(metric, sample);
      if (value && sample.finish != Finish::kFailed) values.push_back(*value);
    }
  } else if (const auto column = set.marks.columns.find(metric.name);
             column != set.marks.columns.end()) {
    values = column->second;
  }
  std::erase_if(values, [](double value) { return !std::isfinite(value); });
  return values;
}

double WeightOfOneDraw(const Metric& metric, const CellTask& cell, double sets) {
  if (cell.sampling == Sampling::kRanked) return 1;  // Each repeat of a search is the same.
  const auto size = static_cast<double>(cell.size);
  if (metric.is_mean) return 1 / (size * sets);
  // A mean over the subsets of K has each draw in K / size of them.
  const std::string_view kind = KindOfMetric(metric.name);
  const bool over_subsets = kind == "pass" || kind == "vote" ||
                            (kind == "hit" && cell.sampling == Sampling::kIndependent);
  if (!over_subsets) return 1 / sets;
  const double k = ParseNumber(metric.name.substr(metric.name.rfind('_') + 1)).value_or(size);
  return std::min(1.0, k / size) / sets;
}

bool CanRepeat(const CellTask& cell) {
  // A set that was stopped may be of any kind.
  return cell.size > 1 && cell.sampling != Sampling::kWithoutReplacement &&
         cell.sampling != Sampling::kArrivals && cell.sampling != Sampling::kRanked;
}

bool DescribesOnlyTheSet(const Metric& metric, const CellTask& cell) {
  const bool is_distinct = cell.sampling == Sampling::kWithoutReplacement ||
                           cell.sampling == Sampling::kArrivals ||
                           cell.sampling == Sampling::kStopped;
  return metric.is_mean && metric.compute && is_distinct && cell.size > 1;
}

}  // namespace decodelab
