// The order in which a run takes its prompts, and what their starts have in common.
#pragma once

#include <span>
#include <vector>

#include "decodelab/run/plan.h"

namespace decodelab {

// The shard's prompts for one model. They are in the order of their files, so that a run which is
// stopped has the first ones. Their common starts must then stay cached from one use to the next.
// If that would take much memory, they are in the order of their tokens, which needs none.
std::vector<PromptId> OrderPrompts(const Plan& plan, const Shard& shard, size_t model);

// The longest start that a prompt has in common with any before it, and with any after it.
struct SharedStart {
  size_t earlier = 0;
  size_t later = 0;
};
std::vector<SharedStart> FindSharedStarts(const SetIndex& index, std::span<const PromptId> order,
                                          size_t context);

}  // namespace decodelab
