// Attention that gathers and widens every key, in float32. It is slow and plain: the other method
// is checked against it, and it stands in if that fails. tree_passes.h explains the groups.
//
// Beside the shapes in those headers, F heads of the queries share one head of the keys.
#include "decodelab/model/backends/torch/device.h"
#include "decodelab/model/backends/torch/tree_attention.h"

namespace decodelab {
namespace {

// A TreePass on the device.
class ReferencePass {
 public:
  ReferencePass(const TreePass& pass, at::Device device)
      : rows_(Upload(pass.rows, device)),
        positions_(Upload(pass.positions, device)),
        members_(Upload(pass.members, device).view({pass.groups, -1})),
        member_of_(Upload(pass.member_of, device)),
        keys_(Upload(pass.keys, device)),
        key_positions_(Upload(pass.key_positions, device).view({pass.groups, 1, -1})),
        first_descendant_(Upload(pass.first_descendant, device).view({pass.groups, 1, -1})),
        last_descendant_(Upload(pass.last_descendant, device).view({pass.groups, 1, -1})) {}

  // `queries` and `out` are [B, H, P]. The heads that share keys are laid out as further rows,
  // since a GPU's fused attention does not take both a mask and shared keys.
  void Attend(const at::Tensor& queries, const at::Tensor& pool, int64_t window, double scale,
              const at::Tensor& out) const {
    const int64_t groups = members_.size(0);
    const int64_t members = members_.size(1);
    const int64_t shared_heads = queries.size(1) / pool.size(1);
    const at::Tensor gathered =  // [G, K, S, 2, P]
        pool.index_select(0, keys_).to(at::kFloat).unflatten(0, {groups, -1}).transpose(1, 2);
    const at::Tensor grouped =  // [G, K, R F, P]
        queries.index_select(0, rows_.take(members_).flatten())
            .view({groups, members, pool.size(1), shared_heads, -1})
            .transpose(1, 2)
            .flatten(2, 3);
    const at::Tensor attended = at::scaled_dot_product_attention(
        grouped, gathered.select(3, 0), gathered.select(3, 1), Mask(shared_heads, window),
        /*dropout_p=*/0, /*is_causal=*/false, scale);
    const at::Tensor by_member = attended.unflatten(2, {members, shared_heads})
                                     .transpose(1, 2)
                                     .reshape({groups * members, queries.size(1), -1});
    out.index_copy_(0, rows_, by_member.index_select(0, member_of_));
  }

 private:
  // What is added to the scores, [G, 1, R F, S]: 0 for an ancestor inside the window.
  [[nodiscard]] at::Tensor Mask(int64_t shared_heads, int64_t window) const {
    const at::Tensor rows =  // [G, R F, 1]
        members_.unsqueeze(2).expand({-1, -1, shared_heads}).flatten(1).unsqueeze(2);
    at::Tensor unseen = (rows < first_descendant_) | (rows > last_descendant_);
    if (window > 0) unseen |= key_positions_ <= positions_.take(rows) - window;
    return at::zeros_like(unseen, at::kFloat).masked_fill_(unseen, -INFINITY).unsqueeze(1);
  }

  at::Tensor rows_;
  at::Tensor positions_;
  at::Tensor members_;
  at::Tensor member_of_;
  at::Tensor keys_;
  at::Tensor key_positions_;  // This and the next two are [G, 1, S].
  at::Tensor first_descendant_;
  at::Tensor last_descendant_;
};

class ReferencePlan : public TreePlan {
 public:
  ReferencePlan(const TreeBatch& batch, const at::Tensor& pool)
      : TreePlan(batch, pool), window_(static_cast<int64_t>(batch.window)) {
    for (const TreePass& pass :
         PlanTreePasses(batch.paths, GatheringCostOf(shape()), batch.pass_bytes)) {
      passes_.emplace_back(pass, pool.device());
    }
  }

 private:
  [[nodiscard]] at::Tensor Attend(const at::Tensor& queries, const at::Tensor& pool,
                                  double scale) const override {
    const at::Tensor widened = queries.to(at::kFloat);
    at::Tensor out = widened.new_empty(queries.sizes());
    for (const ReferencePass& pass : passes_) pass.Attend(widened, pool, window_, scale, out);
    return out;
  }

  int64_t window_;
  std::vector<ReferencePass> passes_;
};

}  // namespace

c10::intrusive_ptr<TreePlan> PlanReference(const TreeBatch& batch, const at::Tensor& pool) {
  return c10::make_intrusive<ReferencePlan>(batch, pool);
}

}  // namespace decodelab
