// How a limit on memory is divided between the weights, the workers' batches and the cache.
#pragma once

#include <cstddef>

#include "decodelab/api/resources.h"
#include "decodelab/model/model.h"

namespace decodelab {

struct Budget {
  int workers = 1;
  size_t batch_rows = 1;
  size_t logit_rows = 1;  // Rows of logits held at once.
  size_t nodes = 0;       // For all workers together.
};

// `nodes_needed` is the most that any one set needs, with its prompt. Workers and batches shrink
// to make room for it; if it cannot fit even so, that is a UserError with the size needed.
// `other_bytes` is what the caller holds.
Budget DivideMemory(const ModelInfo& model, const Resources& resources, size_t nodes_needed,
                    int64_t other_bytes = 0);

}  // namespace decodelab
