// A checkpoint as a TorchScript module of standard operators: the portable backend, and what
// `export` writes.
#pragma once

#include <torch/csrc/jit/api/module.h>

#include "decodelab/model/checkpoint.h"

namespace decodelab {

torch::jit::Module BuildTransformerModule(const Checkpoint& checkpoint);

}  // namespace decodelab
