// Estimates of expectations under the sampler's distribution, from one set.
#pragma once

#include <string>
#include <utility>
#include <vector>

#include "decodelab/api/metric.h"
#include "decodelab/api/pattern.h"
#include "decodelab/api/strategy.h"

namespace decodelab {

using Events = std::vector<std::pair<std::string, Pattern>>;

// The names of the estimators that are valid for a cell.
Strings EstimatorsFor(const Strategy& strategy, const Settings& settings);

struct Estimate {
  std::string quantity;
  std::string estimator;
  double value;
};

// Every pair of a quantity and one of `estimators` that applies. `requested` is the cell's samples.
std::vector<Estimate> EstimateAll(const SampleSet& set, size_t requested, const Strings& estimators,
                                  const Events& events);

}  // namespace decodelab
