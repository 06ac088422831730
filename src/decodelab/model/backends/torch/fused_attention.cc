// Attention in place on a GPU, in the type of its cache. run_passes.h explains the parts.
//
// Beside the shapes in tree_attention.h:
//   F  heads of the queries that share one head of the keys, H / K
//   N  pairs of a part and one of its rows: first those in place, and then the gathered ones
//   J  the most parts that one row has
#include <algorithm>
#include <bit>

#include "decodelab/model/backends/torch/device.h"
#include "decodelab/model/backends/torch/fused_kernel.h"
#include "decodelab/model/backends/torch/tree_attention.h"

namespace decodelab {
namespace {

// Joins the results of each row's parts, by their shares of its softmax.
class PartMerger {
 public:
  // The rows with fewer than J parts are padded with pair N, which has no weight.
  PartMerger(const std::vector<int32_t>& row_of_pair, size_t rows, const HeadShape& shape,
             const at::TensorOptions& options) {
    const auto heads = static_cast<int32_t>(shape.heads);
    const auto kv_heads = static_cast<int32_t>(shape.kv_heads);
    const int32_t shared_heads = heads / kv_heads;
    std::vector<std::vector<int32_t>> of_row(rows);
    for (int32_t pair = 0; pair < std::ssize(row_of_pair); ++pair) {
      of_row[row_of_pair[pair]].push_back(pair * heads);
    }
    for (const auto& pairs : of_row) most_parts_ = std::max(most_parts_, std::ssize(pairs));

    // A head's results are at the sum of two offsets: that of the pair, and that of the head.
    std::vector<int32_t> offsets;
    for (std::vector<int32_t>& pairs : of_row) {
      pairs.resize(most_parts_, static_cast<int32_t>(row_of_pair.size()) * heads);
      offsets.insert(offsets.end(), pairs.begin(), pairs.end());
    }
    for (int32_t head = 0; head < heads; ++head) {
      offsets.push_back(head % shared_heads * kv_heads + head / shared_heads);
    }
    const std::vector<at::Tensor> lists =
        Upload(offsets, options.device()).split({std::ssize(offsets) - heads, heads});
    results_ = (lists[0].view({-1, 1, most_parts_}) + lists[1].unsqueeze(1)).flatten();
    starts_ = at::arange(0, results_.size(0), most_parts_, results_.options());
    padding_ = {at::zeros({shared_heads, kv_heads, shape.size}, options),
                at::full({shared_heads, kv_heads}, -INFINITY, options.dtype(at::kFloat))};
  }

  // Together the kernels' results have N F queries. Returns [B H, P].
  [[nodiscard]] at::Tensor Merge(std::vector<FusedKernel::Result> results,
                                 const at::Tensor& sinks) const {
    results.push_back(padding_);
    std::vector<at::Tensor> outs;
    std::vector<at::Tensor> log_sums;
    for (const FusedKernel::Result& result : results) {
      outs.push_back(result.out);
      log_sums.push_back(result.log_sums);
    }
    const at::Tensor table = at::cat(outs).flatten(0, 1);
    const at::Tensor of_parts =  // [B H, J]
        at::cat(log_sums).flatten().index_select(0, results_).view({-1, most_parts_});
    const at::Tensor shares = of_parts.softmax(1);
    if (sinks.defined()) {
      const at::Tensor totals = of_parts.logsumexp(1).view({-1, sinks.size(0)});
      shares.mul_((totals - sinks).sigmoid().view({-1, 1}));
    }
    // A bag is a weighted sum of rows of a table, which no other operator gathers as it sums.
    return std::get<0>(at::embedding_bag(table, results_, starts_, /*scale_grad_by_freq=*/false,
                                         /*mode=*/0, /*sparse=*/false,
                                         shares.flatten().to(table.scalar_type())));
  }

 private:
  int64_t most_parts_ = 0;
  at::Tensor results_;  // [B H J]: where the results of each head of each row are.
  at::Tensor starts_;   // [B H]: every Jth index in `results_`.
  FusedKernel::Result padding_;
};

std::vector<int32_t> RowOfEachPair(const RunPass& pass) {
  std::vector<int32_t> rows;
  for (const std::vector<RunPart>* parts : {&pass.in_place, &pass.gathered}) {
    for (const RunPart& part : *parts) rows.insert(rows.end(), part.rows.begin(), part.rows.end());
  }
  return rows;
}

// A RunPass on the device.
class FusedPass {
 public:
  FusedPass(const RunPass& pass, const HeadShape& shape, const at::Tensor& pool)
      : FusedPass(pass, RowOfEachPair(pass), shape, pool) {}

  // `queries` is [B, F, K, P]. Returns [B H, P].
  [[nodiscard]] at::Tensor Attend(const at::Tensor& queries, const at::Tensor& pool,
                                  const Scores& scores) const {
    const double scale = scores.scale;
    const std::vector<at::Tensor> of_pairs = queries.index_select(0, row_of_pair_)
                                                 .flatten(0, 1)
                                                 .split({in_place_.queries(), gathered_.queries()});
    std::vector<FusedKernel::Result> results;
    if (in_place_.queries() > 0) results.push_back(in_place_.Run(of_pairs[0], pool, scale));
    if (gathered_.queries() > 0) results.push_back(gathered_.Run(of_pairs[1], Gather(pool), scale));
    return merger_.Merge(std::move(results), scores.sinks);
  }

  [[nodiscard]] int64_t rows() const { return rows_; }

 private:
  FusedPass(const RunPass& pass, const std::vector<int32_t>& row_of_pair, const HeadShape& shape,
            const at::Tensor& pool)
      : rows_(static_cast<int64_t>(pass.rows)),
        row_of_pair_(Upload(row_of_pair, pool.device())),
        gathered_places_(Upload(pass.gathered_places, pool.device())),
        in_place_(pass.in_place, static_cast<int32_t>(shape.heads / shape.kv_heads), pool),
        gathered_(pass.gathered, static_cast<int32_t>(shape.heads / shape.kv_heads), pool),
        merger_(row_of_pair, pass.rows, shape, pool.options()) {}

  // The buffer has one of a few sizes. If it grew a little at each step, LibTorch could never reuse
  // its memory.
  [[nodiscard]] at::Tensor Gather(const at::Tensor& pool) const {
    const int64_t count = gathered_places_.size(0);
    const auto rounded = static_cast<int64_t>(std::bit_ceil(static_cast<uint64_t>(count)));
    at::Tensor gathered =
        pool.new_empty({rounded, pool.size(1), 2, pool.size(3)}).narrow(0, 0, count);
    return at::index_select_out(gathered, pool, 0, gathered_places_);
  }

  int64_t rows_;
  at::Tensor row_of_pair_;  // [N]
  at::Tensor gathered_places_;
  FusedKernel in_place_;
  FusedKernel gathered_;
  PartMerger merger_;
};

class FusedPlan : public TreePlan {
 public:
  FusedPlan(const TreeBatch& batch, const at::Tensor& pool) : TreePlan(batch, pool) {
    const RunCost cost = RunCostOf(shape(), pool.element_size());
    for (const RunPass& pass : PlanRunPasses(batch.paths, batch.window, cost, batch.pass_bytes)) {
      passes_.emplace_back(pass, shape(), pool);
    }
  }

 private:
  [[nodiscard]] at::Tensor Attend(const at::Tensor& queries, const at::Tensor& pool,
                                  const Scores& scores) const override {
    TORCH_CHECK(scores.cap == 0, "a cap on the scores needs a plan that is not in place");
    const at::Tensor by_key = queries.unflatten(1, {shape().kv_heads, -1})
                                  .transpose(1, 2)
                                  .to(pool.scalar_type(), /*non_blocking=*/false,
                                      /*copy=*/true, at::MemoryFormat::Contiguous);
    std::vector<at::Tensor> outs;
    int64_t first = 0;
    for (const FusedPass& pass : passes_) {
      outs.push_back(pass.Attend(by_key.narrow(0, first, pass.rows()), pool, scores));
      first += pass.rows();
    }
    return (outs.size() == 1 ? outs[0] : at::cat(outs)).view(queries.sizes());
  }

  std::vector<FusedPass> passes_;
};

}  // namespace

c10::intrusive_ptr<TreePlan> PlanFused(const TreeBatch& batch, const at::Tensor& pool) {
  return c10::make_intrusive<FusedPlan>(batch, pool);
}

}  // namespace decodelab
