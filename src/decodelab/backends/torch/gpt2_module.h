// GPT-2 as a TorchScript module of standard operators: the portable backend, and what `export`
// writes.
#pragma once

#include <torch/csrc/jit/api/module.h>

#include "decodelab/model/gpt2_checkpoint.h"

namespace decodelab {

torch::jit::Module BuildGpt2Module(const Gpt2Checkpoint& checkpoint);

}  // namespace decodelab
