// Checkpoints on our own kernels: the default on a CPU, and repeatable bit for bit.
#pragma once

#include <memory>

#include "decodelab/model/open/checkpoint.h"

namespace decodelab {

ModelInfo TunedInfo(const Checkpoint& checkpoint, Precision precision, NumberType kv_type);
std::unique_ptr<Model> LoadTuned(const Checkpoint& checkpoint, Precision precision,
                                 NumberType kv_type, int threads);

}  // namespace decodelab
