// The main means of each cell, as a table that fits a terminal.
#pragma once

#include <string>

#include "decodelab/tables/shown.h"

namespace decodelab {

// Such as "30 prompts".
std::string CountUnits(const Summary& summary);

std::string SummaryTable(const Design& design, const Summary& summary, const Shown& shown);

}  // namespace decodelab
