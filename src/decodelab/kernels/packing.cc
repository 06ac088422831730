// Putting weights into the layout of PackedWeights.
#include <algorithm>

#include "decodelab/kernels/product.h"

namespace decodelab {

float* PackedWeights::At(size_t input, size_t output) const {
  const size_t run = input / kDepth * kDepth;
  const size_t depth = std::min(kDepth, inputs_ - run);
  return data_ + output / kStrip * kStrip * inputs_ + run * kStrip +
         (output % kStrip / kPanel * depth + input - run) * kPanel + output % kPanel;
}

void PackedWeights::SetInputs(size_t first, std::span<const float> values) const {
  for (size_t output = 0; output < outputs_; output += kPanel) {
    const size_t width = std::min(kPanel, outputs_ - output);
    for (size_t i = 0; i * outputs_ < values.size(); ++i) {
      std::copy_n(&values[i * outputs_ + output], width, At(first + i, output));
    }
  }
}

void PackedWeights::SetOutputs(size_t first, std::span<const float> values) const {
  for (size_t run = 0; run < inputs_; run += kDepth) {
    const size_t depth = std::min(kDepth, inputs_ - run);
    for (size_t j = 0; j * inputs_ < values.size(); ++j) {
      float* to = At(run, first + j);
      for (size_t i = 0; i < depth; ++i) to[i * kPanel] = values[j * inputs_ + run + i];
    }
  }
}

void PackedWeights::GetOutput(size_t output, std::span<float> values) const {
  for (size_t i = 0; i < inputs_; ++i) values[i] = *At(i, output);
}

}  // namespace decodelab
