// The built-in metrics. docs/metrics.md defines each.
#pragma once

#include <optional>
#include <vector>

#include "decodelab/api/metric.h"

namespace decodelab {

constexpr const char* kCutRate = "cut_rate";

std::vector<Metric> BuiltinMetrics();

// The metrics that have one value for a whole cell. They have no `compute`: a Corpus gives them.
const std::vector<Metric>& CellMetrics();

// `Metric::compute` is never given a set with no samples. This gives the value on such a set of
// the built-in metrics that have one: those that count what a set holds, or what it cost.
std::optional<double> ValueOnEmptySet(const Metric& metric, const SampleSet& empty);

// For the built-in metrics that are means of a number with no limit: that number.
std::optional<double> ValueOfSample(const Metric& metric, const Sample& sample);

// Whether a built-in metric needs to know how likely the strategy was to draw each sample.
bool NeedsProbabilities(const Metric& metric);

// It has no `compute` either: the tables count what failed.
Metric FailureRate();

}  // namespace decodelab
