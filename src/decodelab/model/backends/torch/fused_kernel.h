// Attention over runs of unequal length, by one of LibTorch's kernels for GPUs. They come with
// PyTorch, so nothing needs a CUDA compiler.
#pragma once

#include <ATen/ATen.h>

#include <span>

#include "decodelab/model/backends/run_passes.h"

namespace decodelab {

// A kernel gets as many heads of the queries as of the keys, K. The heads that share a key are
// further queries, so each key is read once. There are Q queries in all, part by part.
class FusedKernel {
 public:
  struct Result {
    at::Tensor out;       // [Q, K, P], of the pool's type.
    at::Tensor log_sums;  // [Q, K], of float32: the log-sum-exp of each query's scores.
  };

  // It is for pools like this one, which is [places, K, 2, P].
  FusedKernel(std::span<const RunPart> parts, int32_t queries_per_row, const at::Tensor& pool);

  // `queries` is [Q, K, P], of the pool's type.
  [[nodiscard]] Result Run(const at::Tensor& queries, const at::Tensor& pool, double scale) const;
  [[nodiscard]] int64_t queries() const { return queries_; }

 private:
  [[nodiscard]] Result RunFlash(const at::Tensor& queries, const at::Tensor& pool,
                                double scale) const;
  [[nodiscard]] Result RunMemoryEfficient(const at::Tensor& queries, const at::Tensor& pool,
                                          double scale) const;

  bool uses_flash_;
  int32_t queries_ = 0;
  int32_t most_queries_ = 0;  // These two are of one part.
  int32_t most_keys_ = 0;

  // All are of int32.
  at::Tensor query_starts_;   // [parts + 1]
  at::Tensor key_starts_;     // [parts + 1], of which the last is not used.
  at::Tensor key_counts_;     // [parts]
  at::Tensor part_of_query_;  // [Q]. FlashAttention needs neither this nor the next.
  at::Tensor index_in_part_;
};

}  // namespace decodelab
