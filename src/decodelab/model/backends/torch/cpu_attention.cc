// Attention in place on a CPU, for which LibTorch has no kernel. It runs the same parts as a GPU
// does, on the tuned backend's kernel. That takes an address for each key, so nothing is copied.
#include <algorithm>
#include <cmath>

#include "decodelab/model/backends/cpu/kernels/attention.h"
#include "decodelab/model/backends/torch/device.h"
#include "decodelab/model/backends/torch/process_settings.h"
#include "decodelab/model/backends/torch/tree_attention.h"

namespace decodelab {
namespace {

// A pair is a part with one of its rows. The results of the pairs lie part by part.
class CpuPass {
 public:
  CpuPass(RunPass pass, const HeadShape& shape)
      : pass_(std::move(pass)), heads_(shape.heads), size_(shape.size), pairs_of_row_(pass_.rows) {
    for (size_t part = 0; part < pass_.in_place.size() + pass_.gathered.size(); ++part) {
      first_pair_.push_back(pairs_);
      for (const int32_t row : Part(part).rows) pairs_of_row_[row].push_back(pairs_++);
    }
  }

  // `queries` and `out` are [B, H, P].
  void Attend(const float* queries, const at::Tensor& pool, float scale, float* out) const {
    const auto outs = std::make_unique_for_overwrite<float[]>(pairs_ * heads_ * size_);
    const auto log_sums = std::make_unique_for_overwrite<float[]>(pairs_ * heads_);
    const Results results{outs.get(), log_sums.get()};
    OnTorchThreads([&](ThreadPool& thread_pool) {
      thread_pool.For(first_pair_.size(),
                      [&](size_t part) { AttendPart(part, queries, pool, scale, results); });
      thread_pool.For(pass_.rows, [&](size_t row) {
        for (size_t head = 0; head < heads_; ++head) {
          Merge(pairs_of_row_[row], head, results, out + (row * heads_ + head) * size_);
        }
      });
    });
  }

  [[nodiscard]] size_t rows() const { return pass_.rows; }

 private:
  struct Results {
    float* outs;      // [pairs, H, P]
    float* log_sums;  // [pairs, H]
  };

  [[nodiscard]] bool IsGathered(size_t part) const { return part >= pass_.in_place.size(); }
  [[nodiscard]] const RunPart& Part(size_t part) const {
    return IsGathered(part) ? pass_.gathered[part - pass_.in_place.size()] : pass_.in_place[part];
  }

  [[nodiscard]] std::vector<BlockPlaces> AddressesOfKeys(size_t part,
                                                         const at::Tensor& pool) const {
    const PlaceRun keys = Part(part).keys;
    const auto* const start = static_cast<const std::byte*>(pool.const_data_ptr());
    const int64_t place_bytes = pool.stride(0) * pool.element_size();
    std::vector<BlockPlaces> blocks(CeilDiv(keys.size(), kBlockPositions));
    const bool is_gathered = IsGathered(part);
    for (size_t i = 0; std::cmp_less(i, keys.size()); ++i) {
      const size_t place = is_gathered ? pass_.gathered_places[keys.begin + i] : keys.begin + i;
      blocks[i / kBlockPositions][i % kBlockPositions] = start + place * place_bytes;
    }
    return blocks;
  }

  void AttendPart(size_t part, const float* queries, const at::Tensor& pool, float scale,
                  const Results& results) const {
    const std::vector<BlockPlaces> addresses = AddressesOfKeys(part, pool);
    std::vector<const BlockPlaces*> blocks;
    blocks.reserve(addresses.size());
    for (const BlockPlaces& block : addresses) blocks.push_back(&block);

    const auto& [keys, rows] = Part(part);
    const size_t shared_heads = heads_ / pool.size(1);
    CachedHead cached{NumberTypeOf(pool.scalar_type()), size_};
    std::vector<AttentionRow> attending(rows.size());
    for (size_t head = 0; head < heads_; head += shared_heads) {
      for (size_t r = 0; r < rows.size(); ++r) {
        const size_t result = (first_pair_[part] + r) * heads_ + head;
        attending[r] = {.blocks = blocks,
                        .begin = 0,
                        .end = static_cast<size_t>(keys.size()),
                        .queries = queries + (rows[r] * heads_ + head) * size_,
                        .out = results.outs + result * size_,
                        .log_sums = results.log_sums + result};
      }
      decodelab::Attend(attending, shared_heads, cached, scale);
      cached.offset += 2 * cached.bytes();
    }
  }

  // Joins the results of one head of a row, by their shares of its softmax.
  void Merge(std::span<const size_t> pairs, size_t head, const Results& results, float* out) const {
    float top = -INFINITY;
    for (const size_t pair : pairs) top = std::max(top, results.log_sums[pair * heads_ + head]);
    float total = 0;
    std::fill_n(out, size_, 0.0F);
    for (const size_t pair : pairs) {
      const float weight = std::exp(results.log_sums[pair * heads_ + head] - top);
      const float* const of_pair = results.outs + (pair * heads_ + head) * size_;
      for (size_t i = 0; i < size_; ++i) out[i] += weight * of_pair[i];
      total += weight;
    }
    for (size_t i = 0; i < size_; ++i) out[i] /= total;
  }

  RunPass pass_;
  size_t heads_;
  size_t size_;
  size_t pairs_ = 0;
  std::vector<size_t> first_pair_;  // By part: those in place, and then the gathered ones.
  std::vector<std::vector<size_t>> pairs_of_row_;
};

class CpuPlan : public TreePlan {
 public:
  CpuPlan(const TreeBatch& batch, const at::Tensor& pool) : TreePlan(batch, pool) {
    const RunCost cost = RunCostOf(shape(), sizeof(float));
    for (RunPass& pass : PlanRunPasses(batch.paths, batch.window, cost, batch.pass_bytes)) {
      passes_.emplace_back(std::move(pass), shape());
    }
  }

 private:
  [[nodiscard]] at::Tensor Attend(const at::Tensor& queries, const at::Tensor& pool,
                                  double scale) const override {
    const at::Tensor in = queries.to(at::kFloat).contiguous();
    at::Tensor out = in.new_empty(in.sizes());
    size_t first = 0;
    for (const CpuPass& pass : passes_) {
      pass.Attend(in.const_data_ptr<float>() + first, pool, static_cast<float>(scale),
                  out.data_ptr<float>() + first);
      first += pass.rows() * shape().heads * shape().size;
    }
    return out;
  }

  std::vector<CpuPass> passes_;
};

}  // namespace

c10::intrusive_ptr<TreePlan> PlanOnCpu(const TreeBatch& batch, const at::Tensor& pool) {
  return c10::make_intrusive<CpuPlan>(batch, pool);
}

}  // namespace decodelab
