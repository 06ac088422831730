// A matrix product against weights as PyTorch holds them, for a model whose weights are not ours
// to pack.
#pragma once

#include <cstddef>

#include "decodelab/base/system/thread_pool.h"

namespace decodelab {

// out = in * transpose(weights) + bias. All are row-major and contiguous.
struct PlainProduct {
  size_t rows;
  size_t inputs;
  size_t outputs;
  const float* in;       // [rows, inputs]
  const float* weights;  // [outputs, inputs]
  const float* bias;     // [outputs], or null
  float* out;            // [rows, outputs]
};

void MultiplyPlain(ThreadPool& thread_pool, const PlainProduct& product);

}  // namespace decodelab
