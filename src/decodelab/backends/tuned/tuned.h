// Checkpoints on our own kernels: the default on a CPU, and repeatable bit for bit.
#pragma once

#include <memory>

#include "decodelab/model/checkpoint.h"

namespace decodelab {

ModelInfo TunedInfo(const Checkpoint& checkpoint);
std::unique_ptr<Model> LoadTuned(const Checkpoint& checkpoint, int threads);

}  // namespace decodelab
