// What the samples of each estimator are worth, in independent draws. docs/estimators.md defines
// it.
#pragma once

#include <string_view>
#include <vector>

#include "decodelab/results/compare/compare.h"

namespace decodelab {

// `show` asks for a worth as a metric by this and a quantity, as in worth_entropy.
constexpr std::string_view kWorthPrefix = "worth_";
Metric WorthMetric(std::string_view quantity);
// The names that `show` may hold.
Strings NamesOfWorths(const TaskPlan& plan);

// Writes efficiency.csv, if some cell has a baseline. Returns the worths that `show` names, each by
// the estimator that a cell's metrics use.
std::vector<UnpairedMetric> MeasureEfficiency(const fs::path& folder, const Design& design,
                                              const Measured& measured, const TaskPlan& plan,
                                              const Strings& show, int threads);

}  // namespace decodelab
