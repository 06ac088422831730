// The cells and prompts of several results folders as those of one experiment.
#pragma once

#include <span>
#include <string>

#include "decodelab/results/store/set_index.h"

namespace decodelab {

struct PartToJoin {
  std::string name;  // No two are alike.
  Yaml experiment;   // Its saved one.
  SetIndex index;    // From RebuildIndex.
};

// The cells keep their order. They gain a column for each setting in which the folders differ, and
// `folder` if those do not show all that differs. The result has no sets of its own.
SetIndex JoinIndexes(std::span<const PartToJoin> parts, const Keys& keys);

}  // namespace decodelab
