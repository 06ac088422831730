// Putting weights into the layout of PackedWeights.
#include <algorithm>

#include "decodelab/kernels/product.h"

namespace decodelab {

float* PackedWeights::At(size_t input, size_t output) const {
  const size_t strip = output / kStrip;
  const size_t panel = output % kStrip / kPanel;
  const size_t block_start = input / kDepth * kDepth;
  const size_t depth = std::min(kDepth, inputs_ - block_start);  // The last block may be short.

  float* const strip_data = data_ + strip * inputs_ * kStrip;
  float* const block_data = strip_data + block_start * kStrip;
  float* const panel_data = block_data + panel * depth * kPanel;
  return panel_data + (input - block_start) * kPanel + output % kPanel;
}

void PackedWeights::SetInputs(size_t first, std::span<const float> values) const {
  const size_t count = values.size() / outputs_;
  for (size_t output = 0; output < outputs_; output += kPanel) {
    const size_t width = std::min(kPanel, outputs_ - output);
    for (size_t i = 0; i < count; ++i) {
      std::copy_n(&values[i * outputs_ + output], width, At(first + i, output));
    }
  }
}

void PackedWeights::SetOutputs(size_t first, std::span<const float> values) const {
  const size_t count = values.size() / inputs_;
  for (size_t block_start = 0; block_start < inputs_; block_start += kDepth) {
    const size_t depth = std::min(kDepth, inputs_ - block_start);
    for (size_t j = 0; j < count; ++j) {
      const float* from = &values[j * inputs_ + block_start];
      float* to = At(block_start, first + j);
      for (size_t i = 0; i < depth; ++i) to[i * kPanel] = from[i];
    }
  }
}

void PackedWeights::GetOutput(size_t output, std::span<float> values) const {
  for (size_t i = 0; i < inputs_; ++i) values[i] = *At(i, output);
}

}  // namespace decodelab
