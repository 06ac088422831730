// Gives a results folder to an experiment, so that the files at its top describe that experiment.
#pragma once

#include "decodelab/experiment/experiment.h"
#include "decodelab/results/store/folder.h"
#include "decodelab/results/store/set_index.h"

namespace decodelab {

// Saves the experiment and its index. What was derived from another experiment is removed, once its
// samples are safe in the store, and the manifest then says that the folder is incomplete. Needs
// the folder's lock.
void ClaimFolder(const ResultsFolder& folder, const Experiment& experiment, const SetIndex& index,
                 int threads);

// Adds the work of `from` to `to`, and gives `to` to the experiment of `from`.
void CopyResults(const ResultsFolder& from, const ResultsFolder& to, int threads);

// Refuses an experiment file of a results folder whose copy of its prompts has changed.
void CheckSavedPrompts(const fs::path& experiment_file);

}  // namespace decodelab
