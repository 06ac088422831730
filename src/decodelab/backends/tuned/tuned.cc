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
  // An odd number of keys long, so that the same key of successive slots spreads over all cache
  // sets.
  [[nodiscard]] size_t slot_floats() const { return (CeilDiv(cache_floats + width, 64) | 1) * 64; }

  size_t width;
  size_t heads;
  size_t head_size;
  size_t widest;
  size_t cache_floats;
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
    for (float* block : blocks_) {
      if (block != nullptr) pool_.Give(block);
    }
  }

  void Compute(std::span<const Slot> slots) override {
    const size_t rows = slots.size();
    blocks_.resize(capacity());
    for (const Slot slot : slots) blocks_[slot] = pool_.Take();
    const MatrixView x = Scratch(residual_, rows, shape_.width);
    const MatrixView h = Scratch(narrow_, rows, shape_.width);
    const MatrixView wide = Scratch(wide_, rows, shape_.widest);
    const auto normalize = [&](const TunedWeights::Norm& norm) {
      ForRows(rows, [&](size_t r) { LayerNorm(x[r], norm, shape_.epsilon, h[r]); });
    };

    paths_.resize(rows);
    ForRows(rows, [&](size_t r) { Embed(slots[r], x[r], paths_[r]); });
    for (size_t i = 0; i < weights_.layers.size(); ++i) {
      const TunedWeights::Layer& layer = weights_.layers[i];
      normalize(layer.attention_norm);
      Multiply(thread_pool_, rows, h, layer.qkv, Epilogue::kStore, wide);
      Attention(i, slots, wide, h);
      Multiply(thread_pool_, rows, h, layer.attention_out, Epilogue::kAdd, x);
      normalize(layer.mlp_norm);
      Multiply(thread_pool_, rows, h, layer.mlp_in, Epilogue::kGelu, wide);
      Multiply(thread_pool_, rows, wide, layer.mlp_out, Epilogue::kAdd, x);
    }
    ForRows(rows, [&](size_t r) {
      LayerNorm(x[r], weights_.final_norm, shape_.epsilon, blocks_[slots[r]] + shape_.cache_floats);
    });
    CountRows(std::ssize(slots));
  }

  void Logits(std::span<const Slot> slots, std::span<float> out) override {
    const MatrixView h = Scratch(narrow_, slots.size(), shape_.width);
    ForRows(slots.size(), [&](size_t r) { std::ranges::copy(Hidden(slots[r]), h[r]); });
    Multiply(thread_pool_, slots.size(), h, weights_.head, Epilogue::kStore,
             {out.data(), weights_.head.outputs()});
  }

  [[nodiscard]] std::span<const float> Hidden(Slot slot) const override {
    return {blocks_[slot] + shape_.cache_floats, shape_.width};
  }

 private:
  void Free(Slot slot) override { pool_.Give(std::exchange(blocks_[slot], nullptr)); }

  // The padding keeps a tile's rows out of each other's cache sets.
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

  void Embed(Slot slot, float* x, std::vector<const float*>& path) const {
    weights_.tokens.GetOutput(entry(slot).token, {x, shape_.width});
    const float* position = &weights_.positions[entry(slot).position * shape_.width];
    for (size_t i = 0; i < shape_.width; ++i) x[i] += position[i];
    path.clear();
    for (const Slot ancestor : Path(slot)) path.push_back(blocks_[ancestor]);
  }

  // qkv is [rows][query, key, value][head][head_size].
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
  std::vector<float*> blocks_;  // By slot.
  std::vector<std::vector<const float*>> paths_;
  std::vector<float> residual_;
  std::vector<float> narrow_;
  std::vector<float> wide_;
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
  info.row_bytes = static_cast<int64_t>((2 * shape.width + shape.widest + 48) * sizeof(float) +
                                        2 * info.context * sizeof(float*));
  return info;
}

std::unique_ptr<Model> LoadTuned(const Gpt2Checkpoint& checkpoint, int threads) {
  return std::make_unique<TunedModel>(checkpoint, threads);
}

}  // namespace decodelab
