// The time and the memory that one model's work will take, from a part of that work.
#pragma once

#include "decodelab/run/execute.h"

namespace decodelab {

struct Trial {
  Execution::Count count;
  WorkDone work;
  double seconds = 0;
  size_t longest = 0;
  // The length of the sequence that a row is typically in. Long ones have more rows, and count
  // more.
  size_t typical_length = 0;
};

struct RunCost {
  double seconds = 0;
  // What one sequence would add if it went on alone from the longest of the trial to the limit.
  double straggler_seconds = 0;
  // With these, batches are full and nothing that is in use is evicted.
  int64_t memory_bytes = 0;
  int64_t device_memory_bytes = 0;  // 0 without a GPU.
};

// A larger run has fuller batches, in which a row takes less time. So this times a few steps of
// `loaded` at both sizes.
RunCost ForecastCost(const Execution& execution, size_t model, const LoadedModel& loaded,
                     const Trial& trial, const Execution::Count& run);

}  // namespace decodelab
