// GPT-2 on our own kernels: the default on a CPU, and repeatable bit for bit.
#pragma once

#include <memory>

#include "decodelab/model/gpt2_checkpoint.h"

namespace decodelab {

ModelInfo TunedInfo(const Gpt2Checkpoint& checkpoint);
std::unique_ptr<Model> LoadTuned(const Gpt2Checkpoint& checkpoint, int threads);

}  // namespace decodelab
