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

// Neighbouring prefixes with equal mixes and transforms share one distribution. `runner` is that of
// the job's own context.
void VisitNode(const Node& node, ContextRows rows, std::span<const WaitingPrefix> prefixes,
               const ModelRunner& runner, HistoryPool& histories);

}  // namespace decodelab
