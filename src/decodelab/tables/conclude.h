// From the values of each prompt to the tables over prompts, and the findings.
#pragma once

#include <string>

#include "decodelab/tables/measure.h"

namespace decodelab {

// Writes them into `folder`, and returns what to print.
std::string Conclude(const fs::path& folder, const Design& design, const Measured& measured,
                     const AnalysisOptions& options, int threads);

}  // namespace decodelab
