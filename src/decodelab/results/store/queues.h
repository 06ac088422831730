// The order in which each unfinished run takes its prompts.
//
// A run has several prompts under way at once, and those with short replies end first. An analysis
// of all that has ended would favour them. So it takes a run's prompts only up to the first that is
// unfinished.
#pragma once

#include <set>
#include <span>

#include "decodelab/results/store/folder.h"
#include "decodelab/results/store/set_index.h"

namespace decodelab {

// Returns the file, which the run removes once it has made all its sets.
fs::path SaveQueue(const ResultsFolder& folder, const SetIndex& index,
                   std::span<const PromptId> order);

// The prompts that have an unfinished one before them in every queue that they are in.
std::set<PromptId> PromptsAheadOfTurn(const ResultsFolder& folder, const SetIndex& index,
                                      const std::set<PromptId>& unfinished);

}  // namespace decodelab
