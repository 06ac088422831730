// One forward pass of a model whose code is not ours: TorchScript, or Python's transformers.
#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "decodelab/api/sample.h"

namespace decodelab {

struct ModelPass {
  int64_t rows = 0;
  std::vector<Token> tokens{};  // [rows, length]

  // Logits are computed for this many of the last tokens of each row, which may be none.
  int64_t read = 0;
  // [rows, read]: the row of `logits` that takes them.
  std::vector<int64_t> destinations{};
  std::span<float> logits{};  // [any, vocabulary]

  // Each is [rows, length, n], or empty if it is not wanted.
  std::span<float> hidden{};
  std::span<float> extras{};

  int64_t idle_gpu_bytes = 0;  // As in RunnerLimits.

  [[nodiscard]] int64_t length() const { return std::ssize(tokens) / rows; }
};

}  // namespace decodelab
