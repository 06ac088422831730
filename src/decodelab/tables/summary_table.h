// The main means of each cell, as a table that fits a terminal.
#pragma once

#include <string>
#include <vector>

#include "decodelab/tables/compare.h"

namespace decodelab {

struct MainMetric {
  size_t index;  // In Summary::metrics.
  std::string heading;
};

// The metrics that the terminal and the findings show: four at most, each with some value.
std::vector<MainMetric> MainMetrics(const Summary& summary);
// Such as "30 prompts".
std::string CountUnits(const Summary& summary);

std::string SummaryTable(const Design& design, const Summary& summary);

}  // namespace decodelab
