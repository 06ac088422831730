// Decodes into a results folder: what the store lacks, saved as it ends.
#pragma once

#include "decodelab/run/execute.h"
#include "decodelab/run/run.h"

namespace decodelab {

// What to do if the folder describes another experiment.
enum class OtherExperiment : uint8_t { kReplace, kLeave };

// Runs those of the wanted sets that the store lacks, and records the invocation, even if it is
// interrupted. `given.wanted` must go by the prompt alone. Its `on_model`, `after_model` and
// `on_set` are still called.
WorkDone DecodeIntoFolder(const Prepared& prepared, const RunRequest& request,
                          const Execution& given, OtherExperiment other);

}  // namespace decodelab
