// The adapter that runs a TorchScript file over the prefix tree.
#pragma once

#include <memory>

#include "decodelab/model/backends/torch/script.h"
#include "decodelab/model/model.h"

namespace decodelab {

// `info` has the context, the end tokens and any GPU; the rest is found by running the module.
std::unique_ptr<Model> AdaptScript(const Script& script, ModelInfo info, int threads);

}  // namespace decodelab
