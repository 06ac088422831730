// Several contexts as one model, so that the budget and the scheduler need know of only one.
#pragma once

#include <span>

#include "decodelab/model/model.h"

namespace decodelab {

// A position of the result has room for one in every context. Contexts that have the same pointer
// have one model, whose weights and batches count once. All that is not about memory or batches is
// that of the first.
ModelInfo JoinModels(std::span<const ModelInfo* const> by_context);

}  // namespace decodelab
