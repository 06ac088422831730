#include "decodelab/model/backends/torch/tree_cache.h"

#include <ATen/ATen.h>
#include <ATen/DeviceAccelerator.h>
#include <torch/csrc/jit/runtime/graph_executor.h>

#include <algorithm>

#include "decodelab/model/backends/torch/device.h"

namespace decodelab {

TreeCache::TreeCache(const torch::jit::Module& module, const Architecture& architecture,
                     at::ScalarType cache_type, at::Device device)
    : module_(module),
      device_(device),
      hidden_pool_(at::empty({0, static_cast<int64_t>(architecture.width)},
                             at::dtype(at::kFloat).device(device))) {
  const auto heads = static_cast<int64_t>(architecture.kv_heads);
  const auto head_size = static_cast<int64_t>(architecture.head_size);
  pools_.assign(architecture.layers.size(),
                at::empty({0, 2, heads, head_size}, at::dtype(cache_type).device(device)));
}

std::shared_ptr<const int64_t> TreeCache::TakePlace() {
  struct Hold {
    TreeCache& cache;
    int64_t place = -1;

    ~Hold() {
      const std::scoped_lock lock(cache.places_mutex_);
      if (place >= 0) cache.free_places_.push_back(place);
    }
  };
  const auto hold = std::make_shared<Hold>(*this);
  const std::scoped_lock lock(places_mutex_);
  if (free_places_.empty()) {
    // With room for every place, giving one back never allocates.
    if (std::cmp_equal(free_places_.capacity(), places_made_)) {
      free_places_.reserve(2 * places_made_ + 1);
    }
    free_places_.push_back(places_made_++);
  }
  hold->place = free_places_.back();
  free_places_.pop_back();
  return {hold, &hold->place};
}

// The pools grow one at a time, so that only one is ever held twice. The hidden pool grows last,
// so if memory runs out on the way, the next call sees its old size and tries again.
void TreeCache::Grow(int64_t needed, int64_t most) {
  if (needed <= hidden_pool_.size(0)) return;
  const int64_t wanted = needed <= most ? std::min(2 * needed, most) : needed + needed / 8;
  const auto grow = [&](at::Tensor& pool) {
    if (pool.size(0) >= wanted) return;
    std::vector<int64_t> shape = pool.sizes().vec();
    shape[0] = wanted;
    const at::Tensor larger = pool.new_empty(shape);
    larger.narrow(0, 0, pool.size(0)).copy_(pool);
    pool = larger;
    // LibTorch would keep the old pools, though no later one fits in them. Giving them back waits
    // for the GPU, so it is left until the budget needs their room.
    if (!device_.is_cpu() && wanted > most / 4) at::accelerator::emptyCache();
  };
  std::ranges::for_each(pools_, grow);
  grow(hidden_pool_);
}

void TreeCache::Call(const char* method, std::vector<c10::IValue> arguments) {
  // Shapes change on every call, and each change would set the optimiser off again.
  const torch::jit::GraphOptimizerEnabledGuard no_optimizer(false);
  const at::NoTF32Guard whole_float32;  // A Python program around us may have turned TF32 on.
  module_.get_method(method)(std::move(arguments));
}

void TreeCache::Forward(const TreeInputs& inputs, size_t most_places) {
  const c10::InferenceMode inference;
  const auto by_row = [&](const std::vector<int64_t>& values) { return Upload(values, device_); };
  const auto by_group = [&](const std::vector<int64_t>& values) {
    return Upload(values, device_).view({inputs.groups, -1});
  };
  std::vector<c10::IValue> arguments{
      by_row(inputs.tokens),           by_row(inputs.positions),
      by_row(inputs.places),           by_group(inputs.members),
      by_row(inputs.member_of),        by_group(inputs.key_places),
      by_group(inputs.key_positions),  by_group(inputs.first_descendant),
      by_group(inputs.last_descendant)};

  const std::scoped_lock lock(device_mutex_);
  Grow(std::ranges::max(inputs.places) + 1, static_cast<int64_t>(most_places));
  arguments.emplace_back(pools_);
  arguments.emplace_back(hidden_pool_);
  Call("forward_tree", std::move(arguments));
}

void TreeCache::Logits(std::span<const int64_t> places, std::span<float> out) {
  const c10::InferenceMode inference;
  const c10::DeviceGuard on_device(device_);  // Without it, events open a context on GPU 0.
  const int64_t rows = std::ssize(places);
  const at::Tensor host = at::from_blob(out.data(), {rows, std::ssize(out) / rows}, at::kFloat);
  const at::Tensor indices = Upload(places, device_);

  std::unique_lock lock(device_mutex_);
  const at::Tensor logits = device_.is_cpu() ? host : hidden_pool_.new_empty(host.sizes());
  Call("project_tree", {hidden_pool_, indices, logits});
  if (device_.is_cpu()) return;
  const Download download(logits);
  lock.unlock();
  download.Into(host);
}

at::Tensor TreeCache::Hidden(std::span<const int64_t> places) {
  const c10::InferenceMode inference;
  std::unique_lock lock(device_mutex_);
  const at::Tensor vectors = hidden_pool_.index_select(0, Upload(places, device_));
  lock.unlock();
  return vectors.cpu();
}

}  // namespace decodelab
