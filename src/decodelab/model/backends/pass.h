// One forward pass of a model whose code is not ours: TorchScript, or Python's transformers.
#pragma once

#include <algorithm>
#include <cstdint>
#include <span>
#include <unordered_map>
#include <utility>
#include <vector>

#include "decodelab/model/model.h"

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

// For each slot, the row of the logits that it is to fill.
using LogitRows = std::unordered_map<Slot, int64_t>;

// Prompts with a common start may ask for one slot several times. `compute` fills its first row of
// `out`, and the others are copies.
template <class F>
void ComputeEachOnce(std::span<const Slot> slots, std::span<float> out, F compute) {
  LogitRows first_rows;
  std::vector<Slot> distinct;
  for (int64_t row = 0; row < std::ssize(slots); ++row) {
    if (first_rows.try_emplace(slots[row], row).second) distinct.push_back(slots[row]);
  }
  compute(std::move(distinct), std::as_const(first_rows));
  const auto vocabulary = std::ssize(out) / std::ssize(slots);
  for (int64_t row = 0; row < std::ssize(slots); ++row) {
    const int64_t first = first_rows[slots[row]];
    if (first == row) continue;
    std::copy_n(out.begin() + first * vocabulary, vocabulary, out.begin() + row * vocabulary);
  }
}

}  // namespace decodelab
