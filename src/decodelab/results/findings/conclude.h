// From the values of each prompt to the tables over prompts, and the findings.
#pragma once

#include <string>

#include "decodelab/base/json.h"
#include "decodelab/experiment/path_names.h"
#include "decodelab/results/measure/measure.h"

namespace decodelab {

struct Conclusion {
  std::string text;  // What to print.
  Strings shown;     // The metrics that come first.
  Json display;      // What else the report needs, to show the tables as the terminal does.
};

// Writes the tables and the findings into `folder`. The findings include the warnings of the
// current WarningScope.
Conclusion Conclude(const fs::path& folder, const Design& design, const Measurements& measurements,
                    const TaskPlan& plan, const AnalysisOptions& options, int threads,
                    const PathNames& paths = {});

}  // namespace decodelab
