// Each cell's means with intervals, and its paired differences from the baseline.
#pragma once

#include "decodelab/tables/measure.h"

namespace decodelab {

struct Difference {
  Interval interval;
  double p_value = NAN;
  double p_adjusted = NAN;
};

struct Comparison {
  size_t cell;
  size_t baseline;
  std::vector<Difference> metrics{};
};

struct Summary {
  std::vector<Metric> metrics;
  std::vector<std::vector<Interval>> means;  // [cell][metric]
  std::vector<Comparison> comparisons;
  bool over_repeats = false;
  size_t units = 0;  // The most prompts, or repeats, in any cell.
};

// Which cells are compared with which. Warns of those that have no baseline.
std::vector<Comparison> PairCells(const Design& design, const AnalysisOptions& options);

// Writes summary.csv and comparisons.csv.
Summary Summarize(const fs::path& folder, const Design& design, const Measured& measured,
                  const AnalysisOptions& options, int threads);

}  // namespace decodelab
