// Attention in place on a CPU, for which LibTorch has no kernel. It runs the same plan as a GPU
// does, on the tuned backend's kernel. That takes an address for each key, so nothing is copied,
// and the parts that have the same rows can be joined.
#include <algorithm>
#include <cmath>
#include <map>

#include "decodelab/model/backends/cpu/kernels/attention.h"
#include "decodelab/model/backends/torch/device.h"
#include "decodelab/model/backends/torch/process_settings.h"
#include "decodelab/model/backends/torch/tree_attention.h"

namespace decodelab {
namespace {

struct JoinedPart {
  std::vector<int32_t> rows;
  PlacePath keys{};
  size_t key_count = 0;
  size_t first_pair = 0;  // A pair is a part with one of its rows. They lie part by part.
};

// The longest come first.
std::vector<JoinedPart> JoinParts(const RunPass& pass) {
  std::map<std::vector<int32_t>, PlacePath> keys_of_rows;
  for (const RunPart& part : pass.in_place) keys_of_rows[part.rows].push_back(part.keys);
  for (const auto& [indices, rows] : pass.gathered) {
    PlacePath& keys = keys_of_rows[rows];
    for (const int32_t place :
         std::span(pass.gathered_places).subspan(indices.begin, indices.size())) {
      keys.push_back({place, place + 1});
    }
  }
  std::vector<JoinedPart> parts;
  for (auto& [rows, keys] : keys_of_rows) {
    JoinedPart& part = parts.emplace_back(JoinedPart{rows, std::move(keys)});
    for (const PlaceRun& run : part.keys) part.key_count += run.size();
  }
  std::ranges::stable_sort(parts, std::greater(), &JoinedPart::key_count);
  return parts;
}

std::vector<BlockPlaces> AddressesOfKeys(const JoinedPart& part, const at::Tensor& pool) {
  const auto* const start = static_cast<const std::byte*>(pool.const_data_ptr());
  const int64_t place_bytes = pool.stride(0) * pool.element_size();
  std::vector<BlockPlaces> blocks(CeilDiv(part.key_count, kBlockPositions));
  size_t i = 0;
  for (const PlaceRun& run : part.keys) {
    for (int64_t place = run.begin; place < run.end; ++place, ++i) {
      blocks[i / kBlockPositions][i % kBlockPositions] = start + place * place_bytes;
    }
  }
  return blocks;
}

class CpuPass {
 public:
  CpuPass(const RunPass& pass, const HeadShape& shape)
      : parts_(JoinParts(pass)),
        heads_(shape.heads),
        kv_heads_(shape.kv_heads),
        size_(shape.size),
        pairs_of_row_(pass.rows) {
    for (JoinedPart& part : parts_) {
      part.first_pair = pairs_;
      for (const int32_t row : part.rows) pairs_of_row_[row].push_back(pairs_++);
    }
  }

  // `queries` and `out` are [B, H, P], and `sinks` is [H] or null.
  void Attend(const float* queries, const at::Tensor& pool, float scale, const float* sinks,
              float* out) const {
    const auto outs = std::make_unique_for_overwrite<float[]>(pairs_ * heads_ * size_);
    const auto log_sums = std::make_unique_for_overwrite<float[]>(pairs_ * heads_);
    const Results results{outs.get(), log_sums.get()};
    OnTorchThreads([&](ThreadPool& thread_pool) {
      thread_pool.For(parts_.size() * kv_heads_, [&](size_t task) {
        AttendHead(parts_[task / kv_heads_], task % kv_heads_, queries, pool, scale, results);
      });
      thread_pool.For(rows(), [&](size_t row) {
        for (size_t head = 0; head < heads_; ++head) {
          const float sink = sinks == nullptr ? -INFINITY : sinks[head];
          Merge(pairs_of_row_[row], head, sink, results, out + (row * heads_ + head) * size_);
        }
      });
    });
  }

  [[nodiscard]] size_t rows() const { return pairs_of_row_.size(); }

 private:
  struct Results {
    float* outs;      // [pairs, H, P]
    float* log_sums;  // [pairs, H]
  };

  void AttendHead(const JoinedPart& part, size_t kv_head, const float* queries,
                  const at::Tensor& pool, float scale, const Results& results) const {
    const std::vector<BlockPlaces> addresses = AddressesOfKeys(part, pool);
    std::vector<const BlockPlaces*> blocks;
    blocks.reserve(addresses.size());
    for (const BlockPlaces& block : addresses) blocks.push_back(&block);

    const size_t shared_heads = heads_ / kv_heads_;
    const size_t head = kv_head * shared_heads;
    std::vector<AttentionRow> attending(part.rows.size());
    for (size_t r = 0; r < attending.size(); ++r) {
      const size_t result = (part.first_pair + r) * heads_ + head;
      attending[r] = {.blocks = blocks,
                      .begin = 0,
                      .end = part.key_count,
                      .queries = queries + (part.rows[r] * heads_ + head) * size_,
                      .out = results.outs + result * size_,
                      .log_sums = results.log_sums + result};
    }
    const CachedHead cached{NumberTypeOf(pool.scalar_type()), size_,
                            kv_head * pool.stride(1) * pool.element_size()};
    decodelab::Attend(attending, shared_heads, cached, scale);
  }

  // Joins the results of one head of a row, by their shares of its softmax.
  void Merge(std::span<const size_t> pairs, size_t head, float sink, const Results& results,
             float* out) const {
    float top = sink;
    for (const size_t pair : pairs) top = std::max(top, results.log_sums[pair * heads_ + head]);
    float total = std::exp(sink - top);
    std::fill_n(out, size_, 0.0F);
    for (const size_t pair : pairs) {
      const float weight = std::exp(results.log_sums[pair * heads_ + head] - top);
      const float* const of_pair = results.outs + (pair * heads_ + head) * size_;
      for (size_t i = 0; i < size_; ++i) out[i] += weight * of_pair[i];
      total += weight;
    }
    for (size_t i = 0; i < size_; ++i) out[i] /= total;
  }

  std::vector<JoinedPart> parts_;
  size_t heads_;
  size_t kv_heads_;
  size_t size_;
  size_t pairs_ = 0;
  std::vector<std::vector<size_t>> pairs_of_row_;
};

class CpuPlan : public TreePlan {
 public:
  CpuPlan(const TreeBatch& batch, const at::Tensor& pool) : TreePlan(batch, pool) {
    const RunCost cost = RunCostOf(shape(), sizeof(float));
    for (const RunPass& pass : PlanRunPasses(batch.paths, batch.window, cost, batch.pass_bytes)) {
      passes_.emplace_back(pass, shape());
    }
  }

 private:
  [[nodiscard]] at::Tensor Attend(const at::Tensor& queries, const at::Tensor& pool,
                                  const Scores& scores) const override {
    TORCH_CHECK(scores.cap == 0, "a cap on the scores needs a plan that is not in place");
    const at::Tensor sinks =
        scores.sinks.defined() ? scores.sinks.to(at::kFloat).contiguous() : at::Tensor();
    const at::Tensor in = queries.to(at::kFloat).contiguous();
    at::Tensor out = in.new_empty(in.sizes());
    size_t first = 0;
    for (const CpuPass& pass : passes_) {
      pass.Attend(in.const_data_ptr<float>() + first, pool, static_cast<float>(scores.scale),
                  sinks.defined() ? sinks.const_data_ptr<float>() : nullptr,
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
