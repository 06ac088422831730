// Applies a set's thinking budget, transforms, mask and power to one row of a node.
#pragma once

#include <cmath>
#include <optional>
#include <vector>

#include "decodelab/decoding/engine/running_set.h"
#include "decodelab/decoding/transforms/softmax.h"

namespace decodelab {

// A buffer that a thread reuses from node to node. It is out of the thread's stock while in use,
// because a strategy or a transform may run another model, and so come back here on that thread.
class ScratchRow {
 public:
  ScratchRow();
  ScratchRow(const ScratchRow&) = delete;
  ScratchRow& operator=(const ScratchRow&) = delete;
  ~ScratchRow();

  std::vector<float> values;
};

// The distribution of one step under a constraint or a power. It points into a buffer.
struct TargetStep {
  std::optional<Softmax> sampler{};  // Empty if no token is left.
  double log_kept = -INFINITY;
};

struct ShapedRow {
  const Softmax* transformed;        // Before any mask or power. Under mask_first, it is the start.
  const Softmax* sampler;            // Null if no token is left.
  std::optional<double> log_kept{};  // Set if there was a mask or a power.
};

// It keeps its latest work, so that sets which agree share it if they come one after another.
class RowShaper {
 public:
  // The result lasts until the next call. Calls with the same `start` and the same mix must have
  // the same row in it.
  ShapedRow Shape(const Softmax& start, const RunningSet& set, const Prefix::State& prefix,
                  const History& history);

 private:
  const Softmax* start_ = nullptr;
  ScratchRow edited_;
  std::optional<Softmax> after_chain_;
  const RunningSet* transformed_for_ = nullptr;
  ScratchRow masked_;
  TargetStep step_;
  const RunningSet* step_for_ = nullptr;
};

}  // namespace decodelab
