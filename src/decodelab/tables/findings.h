// The summary for people: a table that fits a terminal, and the comparisons in plain words.
#pragma once

#include <string>
#include <vector>

#include "decodelab/tables/compare.h"

namespace decodelab {

std::string SummaryTable(const Design& design, const Summary& summary);
// A heading for each pair of strategies, and under it an indented line for each main metric.
std::string Findings(const Design& design, const Summary& summary);

}  // namespace decodelab
