// Lays a batch of tree nodes out for attention that reads the cache where it lies.
//
// The work is cut into parts. In a part, some rows see the whole of one run of places, so a fused
// kernel needs no mask for it, and reads the run once for all those rows. A row's parts are merged
// afterwards, by their log-sum-exp (Juravsky et al. 2024, arXiv 2402.05099). Short runs would make
// too many parts, so they are gathered into longer ones first.
#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "decodelab/model/backends/places.h"

namespace decodelab {

// A shorter run is gathered.
constexpr int32_t kShortestRunInPlace = 32;

struct RunPart {
  PlaceRun keys;
  std::vector<int32_t> rows;  // Counted from the first row of the pass.
};

// The attention of some consecutive rows of the batch. The longest parts come first.
struct RunPass {
  size_t rows = 0;
  std::vector<RunPart> in_place{};
  std::vector<RunPart> gathered{};  // Their keys are indices in `gathered_places`.
  std::vector<int32_t> gathered_places{};
};

// The working memory of a pass.
struct RunCost {
  int64_t key_bytes = 0;   // For each gathered place.
  int64_t pair_bytes = 0;  // For each row of each part.
};

// Each row sees the last `window` positions of its path, or all if that is 0. There is one pass,
// unless it would take more than `most_bytes`. A pass has at least one row. The time that this
// takes grows with the runs, and not with their lengths.
std::vector<RunPass> PlanRunPasses(std::span<const PlacePath> paths, size_t window, RunCost cost,
                                   int64_t most_bytes);

}  // namespace decodelab
