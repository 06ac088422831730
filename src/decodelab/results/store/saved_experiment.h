// Reads and writes a folder's experiment.yaml, and knows which file of the user's it came from.
#pragma once

#include <string>

#include "decodelab/experiment/yaml.h"
#include "decodelab/results/store/folder.h"

namespace decodelab {

// Refuses one that is missing or damaged.
Yaml ReadSavedExperiment(const ResultsFolder& folder);

// The HashExperiment of experiment.yaml as it is now. A missing file counts as an empty one.
std::string HashSavedExperiment(const ResultsFolder& folder);

// Refuses a folder that holds the results of another file than `file`, which is empty for a
// mapping. Call it only if the user did not name the folder. `experiment` is from HashExperiment.
void RefuseIfTaken(const ResultsFolder& folder, const fs::path& file,
                   const std::string& experiment);

// Writes experiment.yaml, keeps the one that it replaces, and records that the folder is `file`'s.
// Needs the folder's lock.
void SaveExperiment(const ResultsFolder& folder, const std::string& yaml, const fs::path& file);

}  // namespace decodelab
