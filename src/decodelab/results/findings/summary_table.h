// The main means of each cell, as a table for a terminal.
#pragma once

#include <string>

#include "decodelab/results/findings/naming.h"
#include "decodelab/results/findings/shown.h"

namespace decodelab {

std::string SummaryTable(const Design& design, const TaskPlan& plan, const Summary& summary,
                         const Shown& shown, const Naming& naming);

}  // namespace decodelab
