// Has a second model score each text. The scores are stored, so each is computed once.
#pragma once

#include <string>

#include "decodelab/api/resources.h"
#include "decodelab/results/store/folder.h"
#include "decodelab/results/store/saved_set.h"

namespace decodelab {

struct JudgeRequest {
  std::string model;
  Resources resources;  // Resolved.
  // Whether to read the model's files even if every score is stored under its name, since they may
  // have changed.
  bool check_files = false;
};

// Scores the texts of `sets` that the folder has no score for, and returns a scorer that reads
// the stored scores. The weights are loaded only if some text is new. Needs the folder's lock.
// A score depends on a sample's tokens and on how it ended, and not only on its text.
SampleScorer JudgeSets(const ResultsFolder& folder, const SetSource& sets,
                       const JudgeRequest& request);

}  // namespace decodelab
