// Runs jobs on a model: each distinct prefix of a job goes through it once, and so does the start
// that the prompts of successive jobs have in common.
#pragma once

#include <functional>
#include <optional>
#include <span>
#include <string>

#include "decodelab/decoding/engine/budget.h"
#include "decodelab/decoding/engine/work.h"

namespace decodelab {

struct WorkDone {
  int64_t model_rows = 0;
  int64_t generated_tokens = 0;
  double effort = 0;  // For progress. It ends at the sets' Effort plus the prompts' rows.
};

struct Engine {
  const Model& model;
  std::span<const std::string> pieces;  // The bytes of each token.
  Budget budget;
  int threads = 1;
  bool kv_cache = true;  // Without it, prompts share nothing either.
  // Gets the totals so far after each batch, from one thread at a time. It may throw to stop.
  std::function<void(const WorkDone&)> on_progress{};
  // How large the run is, if that is known: the sum over its jobs of their unshared tokens or
  // their sets' widths, whichever is more. It decides how many jobs are under way at once.
  std::optional<size_t> total_width{};

  // If anything throws, all workers stop, the cache is freed, and the first exception is rethrown.
  WorkDone Run(JobSource jobs) const;
};

}  // namespace decodelab
