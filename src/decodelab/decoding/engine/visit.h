// Hands one node's logits to the sets that wait for it.
#pragma once

#include <span>

#include "decodelab/decoding/engine/history_pool.h"
#include "decodelab/decoding/engine/running_set.h"

namespace decodelab {

// The prefix waiting()[index] of a set.
struct WaitingPrefix {
  const RunningSet* set;
  size_t index;
};

// Neighbouring prefixes with equal transforms share one distribution.
void VisitNode(const Node& node, std::span<const float> logits,
               std::span<const WaitingPrefix> prefixes, const ModelRunner& runner,
               HistoryPool& histories);

}  // namespace decodelab
