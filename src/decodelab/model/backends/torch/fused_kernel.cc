#include "decodelab/model/backends/torch/fused_kernel.h"

#include <algorithm>
#include <vector>

#include "decodelab/model/backends/torch/device.h"

namespace decodelab {
namespace {

bool HasFlashFor(const at::Tensor& pool) {
  constexpr int64_t kLargestHead = 256;
  return pool.element_size() == 2 && pool.size(3) <= kLargestHead &&
         HasBfloat16Kernels(pool.device());
}

}  // namespace

FusedKernel::FusedKernel(std::span<const RunPart> parts, int32_t queries_per_row,
                         const at::Tensor& pool)
    : uses_flash_(HasFlashFor(pool)) {
  if (parts.empty()) return;
  std::vector<int32_t> numbers{0};  // The first three tensors, which go up together.
  for (const RunPart& part : parts) {
    const auto queries = static_cast<int32_t>(part.rows.size()) * queries_per_row;
    numbers.push_back(queries_ += queries);
    most_queries_ = std::max(most_queries_, queries);
    most_keys_ = std::max(most_keys_, part.keys.size());
  }
  for (const RunPart& part : parts) numbers.push_back(part.keys.begin);
  numbers.push_back(parts.back().keys.end);
  for (const RunPart& part : parts) numbers.push_back(part.keys.size());
  const std::vector<at::Tensor> lists = Upload(numbers, pool.device()).split(std::ssize(parts) + 1);
  query_starts_ = lists[0];
  key_starts_ = lists[1];
  key_counts_ = lists[2];
  if (uses_flash_) return;

  std::vector<int32_t> part_of_query;
  std::vector<int32_t> index_in_part;
  for (int32_t part = 0; part < std::ssize(parts); ++part) {
    for (int32_t i = 0; i < std::ssize(parts[part].rows) * queries_per_row; ++i) {
      part_of_query.push_back(part);
      index_in_part.push_back(i);
    }
  }
  part_of_query_ = Upload(part_of_query, pool.device());
  index_in_part_ = Upload(index_in_part, pool.device());
}

FusedKernel::Result FusedKernel::Run(const at::Tensor& queries, const at::Tensor& pool,
                                     double scale) const {
  return uses_flash_ ? RunFlash(queries, pool, scale) : RunMemoryEfficient(queries, pool, scale);
}

// With `seqused_k`, `cum_seq_k` says only where each run starts. The log-sum-exp is [K, Q].
FusedKernel::Result FusedKernel::RunFlash(const at::Tensor& queries, const at::Tensor& pool,
                                          double scale) const {
  const auto outputs = at::_flash_attention_forward(
      queries, pool.select(2, 0), pool.select(2, 1), query_starts_, key_starts_, most_queries_,
      most_keys_, /*dropout_p=*/0, /*is_causal=*/false, /*return_debug_mask=*/false, scale,
      /*window_size_left=*/std::nullopt, /*window_size_right=*/std::nullopt,
      /*seqused_k=*/key_counts_);
  return {std::get<0>(outputs), std::get<1>(outputs).t()};
}

// Its log-sum-exp is [parts, K, padded queries].
FusedKernel::Result FusedKernel::RunMemoryEfficient(const at::Tensor& queries,
                                                    const at::Tensor& pool, double scale) const {
  const auto outputs = at::_efficient_attention_forward(
      queries.unsqueeze(0), pool.select(2, 0).unsqueeze(0), pool.select(2, 1).unsqueeze(0),
      /*bias=*/std::nullopt, query_starts_, key_starts_, most_queries_, most_keys_, /*dropout_p=*/0,
      /*custom_mask_type=*/0, /*compute_log_sumexp=*/true, scale,
      /*seqlen_k=*/key_counts_);
  const at::Tensor padded = std::get<1>(outputs).transpose(1, 2);
  return {std::get<0>(outputs).squeeze(0), padded.index({part_of_query_, index_in_part_})};
}

}  // namespace decodelab
