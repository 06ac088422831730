// Hands one node's logits to the sets that wait for it.
#pragma once

#include <span>

#include "decodelab/engine/running_set.h"

namespace decodelab {

// The prefix waiting()[index] of a set.
struct Waiter {
  const RunningSet* set;
  size_t index;
};

// Neighbouring waiters with equal transforms share one distribution.
void VisitNode(const Node& node, std::span<const float> logits, std::span<const Waiter> waiters,
               const ModelRunner& runner, const ModelInfo& model);

}  // namespace decodelab
