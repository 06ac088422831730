// Attention that gathers and widens every key, in float32 and with no fused kernel. It is slow and
// plain: the other method is checked against it, and it stands in if that fails. tree_passes.h
// explains the groups.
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

  // `queries` and `out` are [B, H, P]. The heads that share keys are laid out as further rows.
  void Attend(const at::Tensor& queries, const at::Tensor& pool, int64_t window,
              const Scores& scores, const at::Tensor& out) const {
    const int64_t groups = members_.size(0);
    const int64_t members = members_.size(1);
    const int64_t shared_heads = queries.size(1) / pool.size(1);
    const at::Tensor grouped =  // [G, K, R F, P]
        queries.index_select(0, rows_.take(members_).flatten())
            .view({groups, members, pool.size(1), shared_heads, -1})
            .transpose(1, 2)
            .flatten(2, 3);
    at::Tensor logits = grouped.matmul(Gather(pool.select(2, 0)).mT());  // [G, K, R F, S]
    logits.mul_(scores.scale);
    if (scores.cap != 0) logits.div_(scores.cap).tanh_().mul_(scores.cap);
    logits.masked_fill_(Unseen(shared_heads, window), -INFINITY);
    const at::Tensor weights = logits.softmax(3);
    if (scores.sinks.defined()) {
      const at::Tensor sinks = scores.sinks.view({-1, shared_heads}).repeat({1, members});
      weights.mul_((logits.logsumexp(3) - sinks).sigmoid().unsqueeze(3));
    }
    const at::Tensor attended = weights.matmul(Gather(pool.select(2, 1)));
    const at::Tensor by_member = attended.unflatten(2, {members, shared_heads})
                                     .transpose(1, 2)
                                     .reshape({groups * members, queries.size(1), -1});
    out.index_copy_(0, rows_, by_member.index_select(0, member_of_));
  }

 private:
  // From [places, K, P] to [G, K, S, P] of float32.
  [[nodiscard]] at::Tensor Gather(const at::Tensor& cached) const {
    return cached.index_select(0, keys_)
        .unflatten(0, {members_.size(0), -1})
        .transpose(1, 2)
        .to(at::kFloat, /*non_blocking=*/false, /*copy=*/true, at::MemoryFormat::Contiguous);
  }

  // [G, 1, R F, S]: false for an ancestor inside the window.
  [[nodiscard]] at::Tensor Unseen(int64_t shared_heads, int64_t window) const {
    const at::Tensor rows =  // [G, R F, 1]
        members_.unsqueeze(2).expand({-1, -1, shared_heads}).flatten(1).unsqueeze(2);
    at::Tensor unseen = (rows < first_descendant_) | (rows > last_descendant_);
    if (window > 0) unseen |= key_positions_ <= positions_.take(rows) - window;
    return unseen.unsqueeze(1);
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
                                  const Scores& scores) const override {
    const at::Tensor widened = queries.to(at::kFloat);
    at::Tensor out = widened.new_empty(queries.sizes());
    for (const ReferencePass& pass : passes_) pass.Attend(widened, pool, window_, scores, out);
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
