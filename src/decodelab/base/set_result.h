// A finished set: what the engine makes, the store keeps, and the analysis measures.
#pragma once

#include <cstdint>
#include <vector>

#include "decodelab/api/sample.h"
#include "decodelab/api/strategy.h"

namespace decodelab {

struct SetResult {
  std::vector<Sample> samples;
  // The generated prefixes that this set alone would have expanded, times the contexts it mixes.
  int64_t model_rows = 0;
  SearchOutcome outcome{};

  bool operator==(const SetResult&) const = default;
};

}  // namespace decodelab
