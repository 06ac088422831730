// Runs a few of an experiment's prompts, to say what the rest will cost.
#pragma once

#include "decodelab/run/preview.h"

namespace decodelab {

// Takes `prompts` of the unfinished ones, evenly spaced. Their sets go into the folder.
Preview RunPilot(const Prepared& prepared, const RunRequest& request, size_t prompts);

}  // namespace decodelab
