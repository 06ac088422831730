#include "decodelab/model/backends/torch/tree_attention.h"

#include <torch/custom_class.h>
#include <torch/library.h>

#include <algorithm>
#include <array>
#include <limits>

#include "decodelab/model/backends/cpu/kernels/attention.h"
#include "decodelab/model/backends/cpu/kernels/pages.h"
#include "decodelab/model/backends/torch/device.h"

namespace decodelab {
namespace {

// Our own kernel reads the pool through its address, so it must be what NewPool makes.
void CheckPool(const at::Tensor& pool) {
  const at::ScalarType type = pool.scalar_type();
  TORCH_CHECK(type == at::kFloat || type == at::kHalf || type == at::kBFloat16,
              "the pool must be of float32, float16 or bfloat16");
  TORCH_CHECK(pool.dim() == 4 && pool.size(1) > 0 && pool.size(2) == 2 &&
                  pool.size(3) % kHeadPadding == 0 && pool.is_contiguous() &&
                  pool.storage_offset() % kHeadPadding == 0,
              "the pool must be contiguous, and [places, heads, 2, a multiple of 16]");
}

at::Tensor PadHeads(const at::Tensor& heads, int64_t size) {
  return heads.size(-1) == size ? heads : at::constant_pad_nd(heads, {0, size - heads.size(-1)});
}

at::Tensor TreeAttention(const at::Tensor& queries, const at::Tensor& keys,
                         const at::Tensor& values, const at::Tensor& pool,
                         const c10::intrusive_ptr<TreePlan>& plan, double scale, double cap,
                         const std::optional<at::Tensor>& sinks) {
  return plan->StoreAndAttend(queries, keys, values, pool,
                              {scale, cap, sinks.value_or(at::Tensor())});
}

at::Tensor NewPoolLike(const at::Tensor& like, int64_t places, int64_t kv_heads, int64_t size) {
  TORCH_CHECK(places >= 0 && kv_heads > 0 && size > 0, "a pool needs heads, and a size for them");
  const auto padded = static_cast<int64_t>(CeilDiv(size, kHeadPadding) * kHeadPadding);
  return NewPool(places, {kv_heads, kv_heads, padded}, like.options());
}

// Each path is a list of where its runs begin and end, by turns.
c10::intrusive_ptr<TreePlan> PlanTreeAttention(const std::vector<std::vector<int64_t>>& paths,
                                               int64_t window, int64_t heads,
                                               const at::Tensor& pool, bool in_place) {
  TORCH_CHECK(window >= 0, "the window must be 0, for none, or more");
  std::vector<PlacePath> runs;
  for (const std::vector<int64_t>& path : paths) {
    TORCH_CHECK(!path.empty() && path.size() % 2 == 0, "a path needs pairs of begin and end");
    PlacePath& own = runs.emplace_back();
    for (size_t i = 0; i < path.size(); i += 2) {
      TORCH_CHECK(0 <= path[i] && path[i] < path[i + 1] &&
                      path[i + 1] <= std::numeric_limits<int32_t>::max(),
                  "the places from ", path[i], " to ", path[i + 1], " are not a run");
      own.push_back({static_cast<int32_t>(path[i]), static_cast<int32_t>(path[i + 1])});
    }
  }
  return TreePlan::Make(in_place ? AttentionMethod::kInPlace : AttentionMethod::kReference,
                        {runs, static_cast<size_t>(window), heads, kLeastPassBytes}, pool);
}

}  // namespace

at::Tensor NewPool(int64_t places, const HeadShape& shape, const at::TensorOptions& options) {
  const std::array sizes{places, shape.kv_heads, int64_t{2}, shape.size};
  if (!options.device().is_cpu()) return at::empty(sizes, options);
  // On huge pages, since attention streams through it.
  const Pages pages(c10::multiply_integers(sizes) * options.dtype().itemsize() / sizeof(float));
  return at::from_blob(pages.data(), sizes, [pages](void* /*data*/) {}, options);
}

c10::intrusive_ptr<TreePlan> TreePlan::Make(AttentionMethod method, const TreeBatch& batch,
                                            const at::Tensor& pool) {
  CheckPool(pool);
  TORCH_CHECK(!batch.paths.empty(), "a batch needs a row");
  TORCH_CHECK(batch.heads > 0 && batch.heads % pool.size(1) == 0,
              "the heads of the queries must be a multiple of the pool's");
  if (method == AttentionMethod::kReference) return PlanReference(batch, pool);
  return HasGpuKernels(pool.device()) ? PlanFused(batch, pool) : PlanOnCpu(batch, pool);
}

TreePlan::TreePlan(const TreeBatch& batch, const at::Tensor& pool)
    : shape_{batch.heads, pool.size(1), pool.size(3)}, pool_type_(pool.scalar_type()) {
  std::vector<int64_t> own_places;
  for (const PlacePath& path : batch.paths) {
    own_places.push_back(path.back().end - 1);
    for (const PlaceRun& run : path) places_needed_ = std::max(places_needed_, run.end);
  }
  own_places_ = Upload(own_places, pool.device());
}

at::Tensor TreePlan::StoreAndAttend(const at::Tensor& queries, const at::Tensor& keys,
                                    const at::Tensor& values, const at::Tensor& pool,
                                    const Scores& scores) const {
  CheckPool(pool);
  TORCH_CHECK(pool.size(0) >= places_needed_, "the pool lacks some of the paths' places");
  TORCH_CHECK(pool.size(1) == shape_.kv_heads && pool.size(3) == shape_.size &&
                  pool.scalar_type() == pool_type_ && pool.device() == own_places_.device(),
              "the plan was made for another kind of pool");
  const int64_t rows = own_places_.size(0);
  const int64_t size = queries.size(-1);
  TORCH_CHECK(size <= shape_.size && queries.sizes().equals({rows, shape_.heads, size}) &&
                  keys.sizes().equals({rows, shape_.kv_heads, size}) && values.dim() == 3 &&
                  values.size(2) <= shape_.size &&
                  values.sizes().slice(0, 2) == keys.sizes().slice(0, 2),
              "the queries, keys and values must be [rows, heads, head size], as planned");
  TORCH_CHECK(!scores.sinks.defined() || scores.sinks.sizes().equals({shape_.heads}),
              "the sinks must be one number for each head");

  at::Tensor stored = pool.new_empty({rows, shape_.kv_heads, 2, shape_.size});
  at::stack_out(stored, {PadHeads(keys, shape_.size), PadHeads(values, shape_.size)}, 2);
  pool.index_copy_(0, own_places_, stored);
  return Attend(PadHeads(queries, shape_.size), pool, scores).narrow(2, 0, values.size(2));
}

TORCH_LIBRARY_FRAGMENT(decodelab, library) {
  library.class_<TreePlan>("TreePlan");
  library.def("new_pool(Tensor like, int places, int kv_heads, int size) -> Tensor", NewPoolLike);
  library.def(
      "plan_tree_attention(int[][] paths, int window, int heads, Tensor pool, bool in_place) "
      "-> __torch__.torch.classes.decodelab.TreePlan",
      PlanTreeAttention);
  library.def(
      "tree_attention(Tensor queries, Tensor keys, Tensor values, Tensor(a!) pool, "
      "__torch__.torch.classes.decodelab.TreePlan plan, float scale, float cap=0.0, "
      "Tensor? sinks=None) -> Tensor",
      TreeAttention);
}

}  // namespace decodelab
