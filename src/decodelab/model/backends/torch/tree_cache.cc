#include "decodelab/model/backends/torch/tree_cache.h"

#include <torch/csrc/jit/runtime/graph_executor.h>
#include <torch/custom_class.h>

#include <algorithm>

#include "decodelab/model/backends/torch/process_settings.h"
#include "decodelab/model/backends/torch/self_check.h"
#include "decodelab/model/backends/torch/transformer_module.h"

namespace decodelab {
namespace {

int64_t RecentRows(size_t rows, const RunnerLimits& limits) {
  return static_cast<int64_t>(std::max(kRecentBatches * limits.batch_rows, rows));
}

}  // namespace

TreeCache::TreeCache(const PortableModel& model, at::Device device)
    : device_(device),
      shape_(HeadShapeOf(model.architecture)),
      method_(CheckKernels(shape_, ScalarTypeOf(model.kv_type), model.precision, device)),
      module_(BuildTreeModule(model, device)),
      pools_(model.architecture.layers.size(),
             NewPool(0, shape_, at::dtype(ScalarTypeOf(model.kv_type)).device(device))),
      idle_memory_(device),
      recent_hidden_(static_cast<int64_t>(model.architecture.width), device) {
  for (const LayerAttention& layer : model.architecture.layers) windows_.insert(layer.window);
}

// The pools grow one at a time, so that only one is ever held twice. If memory runs out on the way,
// the next call sees the old size of the last, and tries again.
void TreeCache::GrowPools(const RunnerLimits& limits) {
  const int64_t needed = places_.size();
  if (needed <= pools_.back().size(0)) return;
  const int64_t wanted = GrownPlaces(needed, PlacesFor(static_cast<int64_t>(limits.slots)));
  for (at::Tensor& pool : pools_) {
    if (pool.size(0) >= wanted) continue;
    const at::Tensor larger = NewPool(wanted, shape_, pool.options());
    larger.narrow(0, 0, pool.size(0)).copy_(pool);
    pool = larger;
    idle_memory_.KeepBelow(limits.idle_gpu_bytes);
  }
  idle_memory_.KeepBelow(0);  // Before a small tensor can pin one of the old pools.
}

c10::IValue TreeCache::Call(const char* method, std::vector<c10::IValue> arguments) {
  // Shapes change on every call, and each change would set the optimiser off again.
  const torch::jit::GraphOptimizerEnabledGuard no_optimizer(false);
  const WholeFloat32 whole_float32;
  return module_.get_method(method)(std::move(arguments));
}

// Returns the final hidden vectors.
at::Tensor TreeCache::RunLayers(const TreePositions& rows, const RunnerLimits& limits) {
  GrowPools(limits);
  idle_memory_.KeepBelow(limits.idle_gpu_bytes);
  std::vector<int64_t> tokens;
  std::vector<int64_t> positions;
  std::vector<PlacePath> paths;
  for (const TreePosition* row : rows) {
    tokens.push_back(row->token);
    positions.push_back(row->place.position());
    paths.push_back(row->place.Path());
  }
  c10::Dict<int64_t, c10::intrusive_ptr<TreePlan>> plans;
  for (const size_t window : windows_) {
    const TreeBatch batch{paths, window, shape_.heads, limits.pass_bytes};
    plans.insert(static_cast<int64_t>(window), TreePlan::Make(method_, batch, pools_[0]));
  }
  return Call("forward_tree", {Upload(tokens, device_), Upload(positions, device_), pools_, plans})
      .toTensor();
}

void TreeCache::Remember(std::span<const TreePosition* const> rows, const at::Tensor& hidden,
                         const RunnerLimits& limits) {
  if (!limits.keeps_hidden) {
    recent_hidden_.Reserve(RecentRows(rows.size(), limits));
    int64_t number = recent_hidden_.Add(hidden);
    for (const TreePosition* row : rows) row->hidden_number = number++;
    return;
  }
  const at::Tensor on_host = hidden.cpu().contiguous();
  const float* vector = on_host.const_data_ptr<float>();
  for (const TreePosition* row : rows) {
    row->hidden.assign(vector, vector + hidden.size(1));
    vector += hidden.size(1);
  }
}

size_t TreeCache::RecomputeForgotten(const TreePositions& rows, const RunnerLimits& limits) {
  if (limits.keeps_hidden) return 0;
  recent_hidden_.Reserve(RecentRows(rows.size(), limits));
  const auto forgotten_after = [&](int64_t more) {
    TreePositions forgotten = rows;
    std::erase_if(forgotten, [&](const TreePosition* row) {
      return recent_hidden_.Keeps(row->hidden_number, more);
    });
    return forgotten;
  };
  if (forgotten_after(0).empty()) return 0;
  // The new vectors may take the room of others that are wanted.
  const TreePositions forgotten = forgotten_after(std::ssize(rows));
  Remember(forgotten, RunLayers(forgotten, limits), limits);
  return forgotten.size();
}

at::Tensor TreeCache::Recall(const TreePositions& rows, const RunnerLimits& limits) const {
  if (!limits.keeps_hidden) {
    std::vector<int64_t> numbers;
    for (const TreePosition* row : rows) numbers.push_back(row->hidden_number);
    return recent_hidden_.Get(std::move(numbers));
  }
  std::vector<float> vectors;
  for (const TreePosition* row : rows) {
    vectors.insert(vectors.end(), row->hidden.begin(), row->hidden.end());
  }
  return Upload(vectors, device_).view({std::ssize(rows), -1});
}

void TreeCache::Forward(const TreePositions& rows, size_t with_outputs,
                        const RunnerLimits& limits) {
  const c10::InferenceMode inference;
  const c10::DeviceGuard on_device(device_);  // Without it, some calls open a context on GPU 0.
  const std::scoped_lock lock(mutex_);
  const at::Tensor hidden = RunLayers(rows, limits);
  Remember(std::span(rows).first(with_outputs),
           hidden.narrow(0, 0, static_cast<int64_t>(with_outputs)), limits);
}

TreeCache::StartedLogits TreeCache::StartLogits(const TreePositions& rows, std::span<float> out,
                                                const RunnerLimits& limits) {
  const c10::InferenceMode inference;
  const c10::DeviceGuard on_device(device_);
  const at::Tensor host =
      at::from_blob(out.data(), {std::ssize(rows), std::ssize(out) / std::ssize(rows)}, at::kFloat);

  const std::scoped_lock lock(mutex_);
  const size_t recomputed_rows = RecomputeForgotten(rows, limits);
  const at::Tensor hidden = Recall(rows, limits);
  const at::Tensor logits = device_.is_cpu() ? host : hidden.new_empty(host.sizes());
  Call("project_tree", {hidden, logits});
  if (device_.is_cpu()) return {[] {}, recomputed_rows};
  const auto download = std::make_shared<Download>(logits, host);
  return {[download] { CallingTorch([&] { download->Wait(); }); }, recomputed_rows};
}

}  // namespace decodelab
