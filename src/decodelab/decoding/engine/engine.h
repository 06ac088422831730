// Runs jobs on a model: each distinct prefix of a job goes through it once, and so does the start
// that the prompts of several jobs have in common.
//
// A job is the sets of one prompt. Each worker takes jobs until it expects enough rows in a step,
// and a thread without a job helps with the others' loops. Generated nodes belong to one job, so a
// set's bits and its model_rows do not depend on other prompts.
#pragma once

#include <functional>
#include <optional>
#include <span>
#include <string>

#include "decodelab/decoding/engine/budget.h"
#include "decodelab/decoding/engine/work.h"

namespace decodelab {

struct Engine {
  const Model& model;
  std::span<const std::string> pieces;  // The bytes of each token.
  Budget budget;
  int threads = 1;
  bool kv_cache = true;  // Without it, prompts share nothing either.
  // Gets the totals so far after a batch, from one thread at a time. The other workers do not wait
  // for it. It may throw to stop.
  std::function<void(const WorkDone&)> on_progress{};
  // How large the run is, if that is known: the sum over its jobs of their unshared tokens or
  // their sets' widths, whichever is more. It decides how many jobs are under way at once.
  std::optional<size_t> total_width{};

  // The models of the contexts from 1 on. One may be there several times, or be `model` itself. All
  // have the same tokens.
  std::vector<const Model*> others{};

  // By context.
  [[nodiscard]] std::vector<const Model*> Models() const;
  // All of them as one, for planning.
  [[nodiscard]] ModelInfo JointInfo() const;
  // How many rows each worker aims to have in a step, with long sequences or with short ones.
  [[nodiscard]] size_t RowTarget(bool is_long) const;

  // If anything throws, all workers stop, the cache is freed, and the first exception is rethrown.
  WorkDone Run(JobSource jobs) const;
};

}  // namespace decodelab
