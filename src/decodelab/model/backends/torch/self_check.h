// Before a model runs on a device, the kernels that it will use there are tried on small random
// inputs of its shapes, and compared with plain operators on the CPU.
#pragma once

#include <ATen/ATen.h>

#include "decodelab/model/backends/torch/tree_attention.h"

namespace decodelab {

// Returns attention in place if that is right. If not it warns, and returns the reference. It
// refuses a device on which that too is wrong, or whose products are.
AttentionMethod CheckKernels(const HeadShape& shape, at::ScalarType cache_type, Precision precision,
                             at::Device device);

}  // namespace decodelab
