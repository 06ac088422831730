// experiment.yaml, and the user's file that it came from.
#pragma once

#include <string>

#include "decodelab/experiment/yaml.h"
#include "decodelab/results/store/folder.h"

namespace decodelab {

// Refuses one that is missing or damaged.
Yaml ReadSavedExperiment(const ResultsFolder& folder);

// For a folder that the user did not name: refuses it if it holds the results of another file than
// `file`, which is empty for a mapping. `experiment` is from HashExperiment.
void RefuseIfTaken(const ResultsFolder& folder, const fs::path& file,
                   const std::string& experiment);

// Writes experiment.yaml, keeps the one that it replaces, and records that the folder is `file`'s.
// Needs the folder's lock.
void SaveExperiment(const ResultsFolder& folder, const std::string& yaml, const fs::path& file);

}  // namespace decodelab
