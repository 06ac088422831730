// What one worker does between two plans, and the order in which it does that.
#pragma once

#include <span>
#include <vector>

#include "decodelab/base/arithmetic.h"
#include "decodelab/decoding/engine/visit.h"

namespace decodelab {

// A node whose logits are wanted, with the prefixes that want them.
struct WaitingNode {
  const Node* node;
  std::vector<WaitingPrefix> prefixes{};
  std::vector<ContextSlot> slots{};  // In each context that they read, with the job's own first.
  size_t slots_needed = 0;           // How many of the step's new slots must be computed before it.
};

struct Step {
  std::vector<ContextSlot> new_slots{};  // Still to be computed, parents first.
  std::vector<WaitingNode> waiting{};
  std::vector<RunningSet*> sets{};  // To be resumed afterwards.
  double effort = 0;
  bool is_long = false;  // Whether it has long sequences.
};

struct Batch {
  ModelRunner* runner;
  std::vector<Slot> slots;
  size_t first;  // Where its first slot is among those that were cut.
};

// Even batches for each runner, in the order of their first slots.
std::vector<Batch> CutIntoBatches(std::span<const ContextSlot> slots, size_t most_rows);

// Some batches, and then one buffer of logits from each runner. Either may be empty.
struct Stage {
  std::vector<Batch> batches{};
  std::span<const WaitingNode> nodes{};
};

// Sorts the step's nodes by when they can be visited, and cuts it into stages. Nodes are visited
// soon after they are computed, so a runner need not keep their outputs for long.
//
// If `takes_turns`, there are at least two stages and each has a batch of its own. A GPU can then
// compute one while the tokens of another are chosen.
std::vector<Stage> CutIntoStages(Step& step, size_t batch_rows, size_t most_nodes,
                                 bool takes_turns);

}  // namespace decodelab
