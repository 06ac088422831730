// Attention over the prefix tree, as one operator with a plan for each batch. TorchScript and
// Python know the two as torch.ops.decodelab.tree_attention and
// torch.ops.decodelab.plan_tree_attention.
//
//   B  rows in the batch    H  heads of the queries    K  heads of the keys and values
//   D  size of a head       P  D, padded to a multiple of 16
#pragma once

#include <ATen/ATen.h>

#include <span>

#include "decodelab/model/backends/places.h"
#include "decodelab/model/backends/portable_layout.h"

namespace decodelab {

// One layer's keys and values, [places, K, 2, P], not yet written.
at::Tensor NewPool(int64_t places, const HeadShape& shape, const at::TensorOptions& options);

enum class AttentionMethod : uint8_t {
  kInPlace,    // Fused kernels read long runs where they lie: see run_passes.h.
  kReference,  // Every key is gathered, widened and masked: see tree_passes.h.
};

struct TreeBatch {
  std::span<const PlacePath> paths;  // Each ends at its row's own place.
  size_t window = 0;                 // How many positions a row sees, its own included; 0 for all.
  int64_t heads = 0;
  int64_t pass_bytes = 0;  // The working memory to aim for.
};

// How a query's products with the keys become the scores of its softmax.
struct Scores {
  double scale = 1;
  // If it is not 0, a score s becomes cap * tanh(s / cap). Only the reference can do that.
  double cap = 0;
  // [H], if it is defined: one more score for each head, whose value is zero.
  at::Tensor sinks{};
};

// It serves every layer that has its window, and a pool like the one that it was made for.
class TreePlan : public torch::CustomClassHolder {
 public:
  static c10::intrusive_ptr<TreePlan> Make(AttentionMethod method, const TreeBatch& batch,
                                           const at::Tensor& pool);

  // Writes each row's key and value to its place in `pool`, and then attends over its path.
  // `queries` is [B, H, D], `keys` is [B, K, D], and `values` is [B, K, E] with any E up to P.
  // Returns [B, H, E], in float32 or in the type of the pool.
  [[nodiscard]] at::Tensor StoreAndAttend(const at::Tensor& queries, const at::Tensor& keys,
                                          const at::Tensor& values, const at::Tensor& pool,
                                          const Scores& scores) const;

 protected:
  TreePlan(const TreeBatch& batch, const at::Tensor& pool);

  [[nodiscard]] const HeadShape& shape() const { return shape_; }

 private:
  // `queries` and the result are [B, H, P].
  [[nodiscard]] virtual at::Tensor Attend(const at::Tensor& queries, const at::Tensor& pool,
                                          const Scores& scores) const = 0;

  HeadShape shape_;
  at::ScalarType pool_type_;
  at::Tensor own_places_;  // [B]
  int32_t places_needed_ = 0;
};

// From fused_attention.cc, cpu_attention.cc and reference_attention.cc.
c10::intrusive_ptr<TreePlan> PlanFused(const TreeBatch& batch, const at::Tensor& pool);
c10::intrusive_ptr<TreePlan> PlanOnCpu(const TreeBatch& batch, const at::Tensor& pool);
c10::intrusive_ptr<TreePlan> PlanReference(const TreeBatch& batch, const at::Tensor& pool);

}  // namespace decodelab
