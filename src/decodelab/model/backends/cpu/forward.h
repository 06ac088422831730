// The forward pass of every family, on the kernels.
#pragma once

#include <map>
#include <span>
#include <vector>

#include "decodelab/model/backends/cpu/attention_plan.h"
#include "decodelab/model/backends/cpu/weights.h"

namespace decodelab {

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

// Keeps its working memory from one pass to the next. One thread drives it.
class ForwardPass {
 public:
  ForwardPass(const Architecture& architecture, const TunedWeights& weights,
              const PageLayout& layout, ThreadPool& thread_pool);

  // The working memory for one row, without its path.
  static size_t RowBytes(const Architecture& architecture, Precision precision);

  // Fills the cache at each of `positions`, which may be one another's ancestors.
  // Only the first `with_hidden` rows get a hidden vector; the others get their keys and values.
  void Run(std::span<const Token> tokens, std::span<const CachedPosition* const> positions,
           size_t with_hidden);
  // The output layer: [rows] hidden vectors to logits [rows][vocabulary].
  void Logits(std::span<const float* const> vectors, std::span<float> logits);

 private:
  void PlanAttention();
  void Embed(size_t row, Token token, float* x);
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
  PageLayout layout_;
  std::vector<Rotary> rotaries_;         // The distinct ones.
  std::vector<size_t> rotary_of_layer_;  // Indexes `rotaries_`.

  std::span<const CachedPosition* const> rows_;
  std::map<size_t, AttentionPlan> plan_of_window_;
  std::vector<Rotation> rotations_;  // [rows][rotaries]
  std::vector<float> residual_;
  std::vector<float> normed_;
  std::vector<float> attended_;
  std::vector<float> wide_;
  std::vector<float> branch_;
  Int16Rows rounded_;
};

}  // namespace decodelab
