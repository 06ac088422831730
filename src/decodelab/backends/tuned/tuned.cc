#include "decodelab/backends/tuned/tuned.h"

#include <algorithm>
#include <array>
#include <cmath>

#include "decodelab/backends/tuned/weights.h"
#include "decodelab/base/arithmetic.h"
#include "decodelab/kernels/attention.h"

namespace decodelab {
namespace {

struct Shape {
  explicit Shape(const Gpt2Checkpoint& c)
      : width(c.width),
        heads(c.heads),
        head_size(c.width / c.heads),
        widest(std::max(3 * c.width, c.inner)),
        cache_floats(c.layers * c.heads * 2 * PaddedHead(head_size)),
        epsilon(c.epsilon) {}

  // A slot is [layer][head][key, value], then the final hidden vector.
  [[nodiscard]] size_t KeyOffset(size_t layer, size_t head) const {
    return (layer * heads + head) * 2 * PaddedHead(head_size);
  }
  // An odd multiple of 64 floats. With an even one, the same key of successive slots would fall
  // into only a few sets of the processor's cache.
  [[nodiscard]] size_t slot_floats() const { return (CeilDiv(cache_floats + width, 64) | 1) * 64; }

  size_t width;
  size_t heads;
  size_t head_size;
  size_t widest;        // Of the rows of a forward pass: 3 * width, or the MLP's inner size.
  size_t cache_floats;  // The keys and values of one slot.
  double epsilon;
};

// Eight running sums, which the compiler can keep in vectors.
template <class F>
double Mean(size_t count, F term) {
  std::array<double, 8> sums{};
  size_t i = 0;
  for (; i + 8 <= count; i += 8) {
    for (size_t j = 0; j < 8; ++j) sums[j] += term(i + j);
  }
  double total = 0;
  for (; i < count; ++i) total += term(i);
  for (const double sum : sums) total += sum;
  return total / static_cast<double>(count);
}

// x and out are [width].
void LayerNorm(const float* x, const TunedWeights::Norm& norm, double epsilon, float* out) {
  const size_t n = norm.gain.size();
  const auto mean = static_cast<float>(Mean(n, [&](size_t i) { return x[i]; }));
  const double variance = Mean(n, [&](size_t i) { return (x[i] - mean) * (x[i] - mean); });
  const auto scale = static_cast<float>(1 / std::sqrt(variance + epsilon));
  for (size_t i = 0; i < n; ++i) out[i] = (x[i] - mean) * scale * norm.gain[i] + norm.bias[i];
}

class TunedRunner : public ModelRunner {
 public:
  TunedRunner(const Shape& shape, const TunedWeights& weights, BlockPool& pool,
              ThreadPool& thread_pool)
      : shape_(shape), weights_(weights), pool_(pool), thread_pool_(thread_pool) {}
  ~TunedRunner() override {
    for (Slot slot = 0; slot < std::ssize(blocks_); ++slot) TunedRunner::Free(slot);
  }

  // The forward pass, with one row for each slot. The shapes are:
  //   residual  [rows][width]      the stream that each half of a layer adds to
  //   normed    [rows][width]      the input of either half
  //   qkv       [rows][3 * width]  queries, keys and values
  //   attended  [rows][width]      the heads' outputs, side by side
  //   expanded  [rows][inner]      the hidden layer of the MLP
  void Compute(std::span<const Slot> slots) override {
    const size_t rows = slots.size();
    blocks_.resize(capacity());
    for (const Slot slot : slots) blocks_[slot] = pool_.Take();
    const MatrixView residual = Scratch(residual_, rows, shape_.width);
    const MatrixView normed = Scratch(narrow_scratch_, rows, shape_.width);
    const MatrixView qkv = Scratch(wide_scratch_, rows, shape_.widest);
    // Each of these two shares its memory with a matrix that has been used up by then.
    const MatrixView attended = normed;
    const MatrixView expanded = qkv;
    const auto normalize = [&](const TunedWeights::Norm& norm) {
      ForRows(rows, [&](size_t r) { LayerNorm(residual[r], norm, shape_.epsilon, normed[r]); });
    };

    paths_.resize(rows);
    ForRows(rows, [&](size_t r) { Embed(slots[r], residual[r], paths_[r]); });
    for (size_t i = 0; i < weights_.layers.size(); ++i) {
      const TunedWeights::Layer& layer = weights_.layers[i];
      normalize(layer.attention_norm);
      Multiply(thread_pool_, rows, normed, layer.qkv, Epilogue::kStore, qkv);
      Attention(i, slots, qkv, attended);
      Multiply(thread_pool_, rows, attended, layer.attention_out, Epilogue::kAdd, residual);
      normalize(layer.mlp_norm);
      Multiply(thread_pool_, rows, normed, layer.mlp_in, Epilogue::kGelu, expanded);
      Multiply(thread_pool_, rows, expanded, layer.mlp_out, Epilogue::kAdd, residual);
    }
    ForRows(rows, [&](size_t r) {
      float* hidden = blocks_[slots[r]] + shape_.cache_floats;  // [width]
      LayerNorm(residual[r], weights_.final_norm, shape_.epsilon, hidden);
    });
    CountRows(std::ssize(slots));
  }

  // The output layer: hidden [rows][width] to logits [rows][vocabulary].
  void Logits(std::span<const Slot> slots, std::span<float> out) override {
    const size_t rows = slots.size();
    const MatrixView hidden = Scratch(narrow_scratch_, rows, shape_.width);
    const MatrixView logits{out.data(), weights_.head.outputs()};
    ForRows(rows, [&](size_t r) { std::ranges::copy(Hidden(slots[r]), hidden[r]); });
    Multiply(thread_pool_, rows, hidden, weights_.head, Epilogue::kStore, logits);
  }

  SharedPosition Share(Slot slot) override {
    shared_.resize(blocks_.size());
    if (!shared_[slot]) {
      float* block = std::exchange(blocks_[slot], nullptr);
      shared_[slot] = std::shared_ptr<float>(block, [&pool = pool_](float* b) { pool.Give(b); });
      blocks_[slot] = block;
    }
    return shared_[slot];
  }
  void Adopt(Slot slot, const SharedPosition& position) override {
    blocks_.resize(capacity());
    shared_.resize(capacity());
    shared_[slot] = position;
    blocks_[slot] = const_cast<float*>(static_cast<const float*>(position.get()));
  }

  [[nodiscard]] std::span<const float> Hidden(Slot slot) const override {
    return {blocks_[slot] + shape_.cache_floats, shape_.width};
  }

 private:
  void Free(Slot slot) noexcept override {
    if (slot >= std::ssize(blocks_) || blocks_[slot] == nullptr) return;
    if (slot < std::ssize(shared_) && shared_[slot]) {
      shared_[slot].reset();
    } else {
      pool_.Give(blocks_[slot]);
    }
    blocks_[slot] = nullptr;
  }

  // A [rows][columns] matrix in `storage`. Its rows are padded, so that neighbouring ones do not
  // compete for the same sets of the processor's cache.
  static MatrixView Scratch(std::vector<float>& storage, size_t rows, size_t columns) {
    const size_t stride = columns + 16;
    if (storage.size() < rows * stride) storage = std::vector<float>(rows * stride);
    return {storage.data(), stride};
  }

  template <class F>
  void ForRows(size_t rows, F body) {
    constexpr size_t kAtOnce = 8;
    thread_pool_.For(CeilDiv(rows, kAtOnce), [&](size_t part) {
      for (size_t r = part * kAtOnce; r < std::min(rows, (part + 1) * kAtOnce); ++r) body(r);
    });
  }

  // Fills x[width] with the sum of the two embeddings, and `path` with the blocks of the prefix.
  void Embed(Slot slot, float* x, std::vector<const float*>& path) const {
    weights_.tokens.GetOutput(entry(slot).token, {x, shape_.width});
    const float* position = &weights_.positions[entry(slot).position * shape_.width];
    for (size_t i = 0; i < shape_.width; ++i) x[i] += position[i];
    path.clear();
    for (const Slot ancestor : Path(slot)) path.push_back(blocks_[ancestor]);
  }

  // qkv is [rows][query, key, value][head][head_size], and out is [rows][head][head_size].
  void Attention(size_t layer, std::span<const Slot> slots, MatrixView qkv, MatrixView out) {
    const size_t size = shape_.head_size;
    ForRows(slots.size(), [&](size_t r) {
      for (size_t head = 0; head < shape_.heads; ++head) {
        float* key = blocks_[slots[r]] + shape_.KeyOffset(layer, head);
        std::copy_n(qkv[r] + shape_.width + head * size, size, key);
        std::copy_n(qkv[r] + 2 * shape_.width + head * size, size, key + PaddedHead(size));
      }
    });
    const size_t groups = CeilDiv(slots.size(), kAttentionGroup);
    thread_pool_.For(shape_.heads * groups, [&](size_t part) {
      const size_t head = part / groups;
      const size_t first = part % groups * kAttentionGroup;
      const size_t count = std::min(kAttentionGroup, slots.size() - first);
      std::array<AttentionRow, kAttentionGroup> group{};
      for (size_t i = 0; i < count; ++i) {
        group[i] = {paths_[first + i], qkv[first + i] + head * size, out[first + i] + head * size};
      }
      Attend(std::span(group).first(count), shape_.KeyOffset(layer, head), size);
    });
  }

  const Shape& shape_;
  const TunedWeights& weights_;
  BlockPool& pool_;
  ThreadPool& thread_pool_;
  std::vector<float*> blocks_;                    // By slot; null until it is computed.
  std::vector<std::vector<const float*>> paths_;  // [rows][position]: the blocks attended to.
  std::vector<SharedPosition> shared_;
  std::vector<float> residual_;        // [rows][width]
  std::vector<float> narrow_scratch_;  // [rows][width]
  std::vector<float> wide_scratch_;    // [rows][widest]
};

class TunedModel : public Model {
 public:
  TunedModel(const Gpt2Checkpoint& checkpoint, int threads)
      : Model(TunedInfo(checkpoint)),
        shape_(checkpoint),
        weights_(checkpoint, threads),
        pool_(shape_.slot_floats()) {}

  [[nodiscard]] std::unique_ptr<ModelRunner> NewRunner(ThreadPool& thread_pool) const override {
    return std::make_unique<TunedRunner>(shape_, weights_, pool_, thread_pool);
  }

 private:
  Shape shape_;
  TunedWeights weights_;
  mutable BlockPool pool_;
};

}  // namespace

ModelInfo TunedInfo(const Gpt2Checkpoint& checkpoint) {
  const Shape shape(checkpoint);
  ModelInfo info = checkpoint.info;
  info.position_bytes = static_cast<int64_t>(shape.slot_floats() * sizeof(float));
  info.row_bytes = static_cast<int64_t>((2 * shape.width + shape.widest + 48) * sizeof(float));
  info.row_position_bytes = 2 * sizeof(float*);
  return info;
}

std::unique_ptr<Model> LoadTuned(const Gpt2Checkpoint& checkpoint, int threads) {
  return std::make_unique<TunedModel>(checkpoint, threads);
}

}  // namespace decodelab
