#include "decodelab/model/backends/cpu/forward.h"

#include <algorithm>
#include <array>
#include <cmath>

#include "decodelab/base/errors.h"

namespace decodelab {
namespace {

// Rows are padded, so that neighbouring ones do not compete for the same sets of the processor's
// cache.
constexpr size_t kRowPadding = 16;
// The queries of a group, and their outputs, stay in the processor's nearest caches.
constexpr size_t kMostQueriesInGroup = 48;

// A [rows][columns] matrix in `storage`.
MatrixView Scratch(std::vector<float>& storage, size_t rows, size_t columns) {
  const size_t stride = columns + kRowPadding;
  if (storage.size() < rows * stride) storage = std::vector<float>(rows * stride);
  return {storage.data(), stride};
}

template <class F>
void ForRows(ThreadPool& thread_pool, size_t rows, F body) {
  constexpr size_t kAtOnce = 8;
  thread_pool.For(CeilDiv(rows, kAtOnce), [&](size_t part) {
    for (size_t r = part * kAtOnce; r < std::min(rows, (part + 1) * kAtOnce); ++r) body(r);
  });
}

size_t WideColumns(const Architecture& a) { return std::max(a.qkv_width(), a.inner); }

// Normalises x[size] in place, in pieces of the norm's own size: each head, or all of them at once.
void NormalizePieces(const std::optional<Norm>& norm, float* x, size_t size) {
  if (!norm) return;
  for (size_t i = 0; i < size; i += norm->size()) norm->Apply(x + i, x + i);
}

}  // namespace

void Rotation::Set(const Rotary& rotary, size_t position) {
  const size_t pairs = rotary.frequencies.size();
  cosines_.resize(pairs);
  sines_.resize(pairs);
  for (size_t i = 0; i < pairs; ++i) {
    const float angle = static_cast<float>(position) * rotary.frequencies[i];
    // In doubles, so that the last bit does not depend on the C library's version.
    cosines_[i] = static_cast<float>(std::cos(double{angle})) * rotary.amplitude;
    sines_[i] = static_cast<float>(std::sin(double{angle})) * rotary.amplitude;
  }
}

void Rotation::Apply(float* head) const {
  const size_t pairs = cosines_.size();
#pragma omp simd
  for (size_t i = 0; i < pairs; ++i) {
    const float first = head[i];
    const float second = head[i + pairs];
    head[i] = first * cosines_[i] - second * sines_[i];
    head[i + pairs] = second * cosines_[i] + first * sines_[i];
  }
}

ForwardPass::ForwardPass(const Architecture& architecture, const TunedWeights& weights,
                         const PageLayout& layout, ThreadPool& thread_pool)
    : architecture_(architecture), weights_(weights), thread_pool_(thread_pool), layout_(layout) {
  for (const LayerAttention& layer : architecture.layers) {
    const auto found = std::ranges::find(rotaries_, layer.rotary);
    rotary_of_layer_.push_back(found - rotaries_.begin());
    if (found == rotaries_.end()) rotaries_.push_back(layer.rotary);
    plan_of_window_.try_emplace(layer.window);
  }
}

size_t ForwardPass::RowBytes(const Architecture& architecture, Precision precision) {
  const Architecture& a = architecture;
  const size_t matrices = 3 * a.width + a.query_width() + WideColumns(a) + 5 * kRowPadding;
  const size_t rotations = 2 * a.head_size;
  const size_t bytes = (matrices + rotations) * sizeof(float);
  if (precision != Precision::kInt16) return bytes;
  return bytes + Int16Rows::RowBytes(std::max(a.width, WideColumns(a)));
}

// The shapes are:
//   residual  [rows][width]        the stream that each half of a layer adds to
//   normed    [rows][width]        the input of either half
//   qkv       [rows][qkv_width]    queries, keys and values
//   attended  [rows][query_width]  the heads' outputs, side by side
//   expanded  [rows][inner]        the middle layer of the MLP
void ForwardPass::Run(std::span<const Token> tokens,
                      std::span<const CachedPosition* const> positions, size_t with_hidden) {
  const Architecture& a = architecture_;
  const size_t count = tokens.size();
  rows_ = positions;
  PlanAttention();
  const MatrixView residual = Scratch(residual_, count, a.width);
  const MatrixView normed = Scratch(normed_, count, a.width);
  const MatrixView qkv = Scratch(wide_, count, WideColumns(a));
  const MatrixView attended = Scratch(attended_, count, a.query_width());
  const MatrixView expanded = qkv;  // Attention is done with qkv before the MLP starts.

  rotations_.resize(count * rotaries_.size());
  ForRows(thread_pool_, count, [&](size_t r) { Embed(r, tokens[r], residual[r]); });
  for (size_t i = 0; i < weights_.layers.size(); ++i) {
    const TunedWeights::Layer& layer = weights_.layers[i];

    Normalize(layer.before_attention, residual, normed);
    Product(rows_.size(), normed, layer.qkv, {Write::kStore}, qkv);
    StoreKeysAndValues(i, qkv);
    if (i + 1 == weights_.layers.size()) rows_ = rows_.first(with_hidden);
    if (rows_.empty()) return;
    AttendAllHeads(i, qkv, attended);
    if (a.parallel) Normalize(layer.before_mlp, residual, normed);
    AddBranch(attended, layer.attention_out, layer.after_attention, residual);
    if (!a.parallel) Normalize(layer.before_mlp, residual, normed);

    if (layer.gate) {
      Product(rows_.size(), normed, layer.up, {Write::kStore}, expanded);
      Product(rows_.size(), normed, *layer.gate, {Write::kMultiply, a.activation}, expanded);
    } else {
      Product(rows_.size(), normed, layer.up, {Write::kStore, a.activation}, expanded);
    }
    AddBranch(expanded, layer.down, layer.after_mlp, residual);
  }
  ForRows(thread_pool_, with_hidden,
          [&](size_t r) { weights_.final_norm.Apply(residual[r], rows_[r]->hidden()); });
}

void ForwardPass::Logits(std::span<const float* const> vectors, std::span<float> logits) {
  const size_t width = architecture_.width;
  const MatrixView hidden = Scratch(normed_, vectors.size(), width);
  ForRows(thread_pool_, vectors.size(),
          [&](size_t r) { std::copy_n(vectors[r], width, hidden[r]); });
  Product(vectors.size(), hidden, weights_.head, {Write::kStore},
          {logits.data(), architecture_.vocabulary});
}

// A group of rows is one task for each kv head, and there are enough tasks for all the threads.
void ForwardPass::PlanAttention() {
  const Architecture& a = architecture_;
  const size_t fewest_groups = CeilDiv(2 * static_cast<size_t>(thread_pool_.threads()), a.kv_heads);
  const size_t most_rows = std::min(CeilDiv(kMostQueriesInGroup, a.heads / a.kv_heads),
                                    CeilDiv(rows_.size(), fewest_groups));
  for (auto& [window, plan] : plan_of_window_) plan.Make(rows_, window, most_rows);
}

// Fills x[width] with a row's embedding, and sets the rotations of its position.
void ForwardPass::Embed(size_t row, Token token, float* x) {
  const size_t width = architecture_.width;
  const size_t position = rows_[row]->position();
  std::visit([&](const auto& tokens) { tokens.GetOutput(token, {x, width}); }, weights_.tokens);
  for (size_t i = 0; i < width; ++i) x[i] *= architecture_.embedding_scale;
  if (architecture_.learned_positions) {
    for (size_t i = 0; i < width; ++i) x[i] += weights_.positions[position * width + i];
  }
  for (size_t i = 0; i < rotaries_.size(); ++i) {
    rotations_[row * rotaries_.size() + i].Set(rotaries_[i], position);
  }
}

void ForwardPass::Product(size_t rows, MatrixView in, const TunedMatrix& weights, Epilogue epilogue,
                          MatrixView out) {
  if (const auto* integers = std::get_if<Int16Weights>(&weights)) {
    rounded_.Set(thread_pool_, rows, integers->inputs(), in);
    Multiply(thread_pool_, rounded_, *integers, epilogue, out);
  } else {
    Multiply(thread_pool_, rows, in, std::get<PackedWeights>(weights), epilogue, out);
  }
}

// `in` and `out` are [rows][width]. Without a norm, this is a copy.
void ForwardPass::Normalize(const std::optional<Norm>& norm, MatrixView in, MatrixView out) {
  ForRows(thread_pool_, rows_.size(), [&](size_t r) {
    if (norm) {
      norm->Apply(in[r], out[r]);
    } else {
      std::copy_n(in[r], architecture_.width, out[r]);
    }
  });
}

// Normalises and rotates the queries and keys in place, and copies keys and values to the cache.
// A row of `qkv` is queries [heads][head_size], then keys and values, each [kv_heads][head_size].
void ForwardPass::StoreKeysAndValues(size_t layer, MatrixView qkv) {
  const Architecture& a = architecture_;
  const size_t size = a.head_size;
  ForRows(thread_pool_, rows_.size(), [&](size_t r) {
    float* queries = qkv[r];
    float* keys = queries + a.query_width();
    const float* values = keys + a.key_width();
    NormalizePieces(weights_.layers[layer].query_norm, queries, a.query_width());
    NormalizePieces(weights_.layers[layer].key_norm, keys, a.key_width());
    const Rotation& rotation = rotations_[r * rotaries_.size() + rotary_of_layer_[layer]];
    for (size_t head = 0; head < a.heads; ++head) rotation.Apply(queries + head * size);
    for (size_t head = 0; head < a.kv_heads; ++head) {
      rotation.Apply(keys + head * size);
      if (!StoreInCache(keys + head * size, values + head * size, layout_.Head(layer, head),
                        rows_[r]->place())) {
        Refuse(
            "layer {} of this model has keys or values too large for float16; leave out "
            "kv_precision",
            layer);
      }
    }
  });
}

// `out` is [rows][heads][head_size].
void ForwardPass::AttendAllHeads(size_t layer, MatrixView qkv, MatrixView out) {
  const Architecture& a = architecture_;
  const LayerAttention& attention = a.layers[layer];
  const size_t heads_per_kv = a.heads / a.kv_heads;
  const auto& groups = plan_of_window_.at(attention.window).groups();
  thread_pool_.For(a.kv_heads * groups.size(), [&](size_t task) {
    const size_t kv_head = task / groups.size();
    const size_t column = kv_head * heads_per_kv * a.head_size;
    std::array<AttentionRow, kMostQueriesInGroup> rows;
    size_t count = 0;
    for (const AttentionPlan::Row& row : groups[task % groups.size()]) {
      if (row.index >= rows_.size()) continue;  // It needs no output from the last layer.
      rows[count++] = {row.blocks, row.begin, row.end, qkv[row.index] + column,
                       out[row.index] + column};
    }
    if (count == 0) return;
    Attend(std::span(rows).first(count), heads_per_kv, layout_.Head(layer, kv_head),
           attention.scale);
  });
}

// residual += norm(in * weights)
void ForwardPass::AddBranch(MatrixView in, const TunedMatrix& weights,
                            const std::optional<Norm>& norm, MatrixView residual) {
  if (!norm) {
    Product(rows_.size(), in, weights, {Write::kAdd}, residual);
    return;
  }
  const size_t width = architecture_.width;
  const MatrixView branch = Scratch(branch_, rows_.size(), width);
  Product(rows_.size(), in, weights, {Write::kStore}, branch);
  ForRows(thread_pool_, rows_.size(), [&](size_t r) {
    norm->Apply(branch[r], branch[r]);
    for (size_t i = 0; i < width; ++i) residual[r][i] += branch[r][i];
  });
}

}  // namespace decodelab
