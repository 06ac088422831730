// The forward pass of every family, on the kernels.
#pragma once

#include <span>
#include <vector>

#include "decodelab/base/arithmetic.h"
#include "decodelab/model/backends/cpu/kernels/attention.h"
#include "decodelab/model/backends/cpu/weights.h"

namespace decodelab {

// A block is the cache of one position: [layer][kv head][key, value], then the final hidden vector.
class BlockLayout {
 public:
  explicit BlockLayout(const Architecture& architecture)
      : layers_(architecture.layers.size()),
        kv_heads_(architecture.kv_heads),
        head_floats_(2 * PaddedHead(architecture.head_size)),
        width_(architecture.width) {}

  [[nodiscard]] size_t KeyOffset(size_t layer, size_t kv_head) const {
    return (layer * kv_heads_ + kv_head) * head_floats_;
  }
  [[nodiscard]] size_t hidden_offset() const { return KeyOffset(layers_, 0); }
  // An odd multiple of 64 floats. With an even one, the same key of successive blocks would fall
  // into only a few sets of the processor's cache.
  [[nodiscard]] size_t floats() const { return (CeilDiv(hidden_offset() + width_, 64) | 1) * 64; }

 private:
  size_t layers_;
  size_t kv_heads_;
  size_t head_floats_;
  size_t width_;
};

// The rotary embedding of one position. It is computed for each row and not kept in a table, so a
// long context takes no memory.
class Rotation {
 public:
  void Set(const Rotary& rotary, size_t position);
  // Turns the first elements of one head's query or key.
  void Apply(float* head) const;

 private:
  std::vector<float> cosines_;
  std::vector<float> sines_;
};

// One position to compute.
struct ForwardRow {
  Token token = 0;
  float* block = nullptr;          // Receives its keys, values and hidden vector.
  std::vector<const float*> path;  // The blocks from position 0 to its own.
};

// Keeps its working memory from one pass to the next. One thread drives it.
class ForwardPass {
 public:
  ForwardPass(const Architecture& architecture, const TunedWeights& weights,
              ThreadPool& thread_pool);

  // The working memory for one row, without its path.
  static size_t RowBytes(const Architecture& architecture, Precision precision);

  // Fills each row's block. A row's path may hold the blocks of other rows of the same pass.
  // Only the first `with_hidden` rows get a hidden vector; the others get their keys and values.
  void Run(std::span<const ForwardRow> rows, size_t with_hidden);
  // The output layer: the hidden vectors of [rows] blocks to logits [rows][vocabulary].
  void Logits(std::span<const float* const> blocks, std::span<float> logits);

 private:
  void Embed(size_t row, float* x);
  void Product(size_t rows, MatrixView in, const TunedMatrix& weights, Epilogue epilogue,
               MatrixView out);
  void Normalize(const std::optional<Norm>& norm, MatrixView in, MatrixView out);
  void StoreKeysAndValues(size_t layer, MatrixView qkv);
  void AttendAllHeads(size_t layer, MatrixView qkv, MatrixView out);
  void AddBranch(MatrixView in, const TunedMatrix& weights, const std::optional<Norm>& norm,
                 MatrixView residual);

  const Architecture& architecture_;
  const TunedWeights& weights_;
  ThreadPool& thread_pool_;
  BlockLayout layout_;
  std::vector<Rotary> rotaries_;         // The distinct ones.
  std::vector<size_t> rotary_of_layer_;  // Indexes `rotaries_`.

  std::span<const ForwardRow> rows_;
  std::vector<Rotation> rotations_;  // [rows][rotaries]
  std::vector<float> residual_;
  std::vector<float> normed_;
  std::vector<float> attended_;
  std::vector<float> wide_;
  std::vector<float> branch_;
  Int16Rows rounded_;
};

}  // namespace decodelab
