// Putting weights into the layout of PackedWeights.
#include <algorithm>
#include <cstring>

#include "decodelab/model/backends/cpu/kernels/product.h"

namespace decodelab {
namespace {

// Copies one output's weights into its column of a panel, whose rows are kPanel cells wide. A cell
// is one weight, or a pair of bfloat16.
template <size_t kCellBytes>
void FillColumn(std::span<const std::byte> weights, std::byte* column) {
  const size_t whole = weights.size() / kCellBytes * kCellBytes;
  for (size_t i = 0; i < whole; i += kCellBytes) {
    std::memcpy(column + i * kPanel, &weights[i], kCellBytes);
  }
  if (whole < weights.size()) std::ranges::copy(weights.subspan(whole), column + whole * kPanel);
}

}  // namespace

size_t PackedWeights::Floats(NumberType type, size_t inputs, size_t outputs) {
  const size_t floats_per_output = PaddedInputs(inputs) * BytesOf(type) / sizeof(float);
  return CeilDiv(outputs, kStrip) * kStrip * (floats_per_output + 1);
}

float* PackedWeights::bias() const {
  return data_ + Floats(type_, inputs_, outputs_) - strips() * kStrip;
}

std::byte* PackedWeights::At(size_t input, size_t output) const {
  const size_t inputs = PaddedInputs(inputs_);
  const size_t block_start = input / kDepth * kDepth;
  const size_t depth = std::min(kDepth, inputs - block_start);  // The last block may be short.
  const size_t row = input - block_start;
  const size_t column = output % kPanel;

  size_t index = output / kStrip * inputs * kStrip;    // The strip.
  index += block_start * kStrip;                       // Its block.
  index += output % kStrip / kPanel * depth * kPanel;  // Its panel.
  if (type_ == NumberType::kBfloat16) {
    index += (row / 2 * kPanel + column) * 2 + row % 2;
  } else {
    index += row * kPanel + column;
  }
  return reinterpret_cast<std::byte*>(data_) + index * BytesOf(type_);
}

void PackedWeights::SetInputs(size_t first, std::span<const std::byte> values) const {
  const size_t bytes = BytesOf(type_);
  const size_t count = values.size() / bytes / outputs_;
  for (size_t output = 0; output < outputs_; output += kPanel) {
    const size_t width = std::min(kPanel, outputs_ - output);
    for (size_t i = 0; i < count; ++i) {
      const std::byte* from = &values[(i * outputs_ + output) * bytes];
      std::byte* to = At(first + i, output);
      if (type_ == NumberType::kBfloat16) {
        for (size_t j = 0; j < width; ++j) std::memcpy(to + 4 * j, from + 2 * j, 2);
      } else {
        std::memcpy(to, from, width * bytes);
      }
    }
  }
}

void PackedWeights::SetOutputs(size_t first, std::span<const std::byte> values) const {
  const size_t bytes = BytesOf(type_);
  const size_t count = values.size() / bytes / inputs_;
  const auto fill_column = type_ == NumberType::kFloat16 ? FillColumn<2> : FillColumn<4>;
  for (size_t block_start = 0; block_start < inputs_; block_start += kDepth) {
    const size_t depth = std::min(kDepth, inputs_ - block_start);
    for (size_t j = 0; j < count; ++j) {
      fill_column(values.subspan((j * inputs_ + block_start) * bytes, depth * bytes),
                  At(block_start, first + j));
    }
  }
}

void PackedWeights::GetOutput(size_t output, std::span<float> values) const {
  for (size_t i = 0; i < inputs_; ++i) values[i] = Widen(type_, At(i, output));
}

}  // namespace decodelab
