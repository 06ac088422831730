// A marked set as metrics and selectors see it: without the sequences that failed.
#pragma once

#include <vector>

#include "decodelab/results/measure/task_plan.h"
#include "decodelab/results/store/saved_set.h"

namespace decodelab {

// `samples` itself if none failed. Otherwise the others are copied to `storage`.
std::span<const Sample> WithoutFailed(std::span<const Sample> samples,
                                      std::vector<Sample>& storage);

class SetView {
 public:
  // It leaves out the n-grams. Its arguments must outlive it.
  SetView(const SavedSet& saved, const Cell& cell, const WeightedSet& weighted,
          const TaskPlan& plan);
  SetView(const SetView&) = delete;
  SetView& operator=(const SetView&) = delete;

  SampleSet set;
  std::vector<size_t> indices;  // Of its samples in the saved set.

 private:
  std::vector<Sample> storage_;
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

}  // namespace decodelab
