// The adapter that runs any TorchScript module, the portable backend's included, over the prefix
// tree.
#pragma once

#include <memory>

#include "decodelab/backends/torch/script.h"
#include "decodelab/model/model.h"

namespace decodelab {

// `info` has the context and the end tokens; the rest is found by running the module.
std::unique_ptr<Model> AdaptScript(const Script& script, ModelInfo info, int threads);

}  // namespace decodelab
