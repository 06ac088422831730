// The portable backend's module with its cache, which all the model's runners share.
#pragma once

#include <torch/csrc/jit/api/module.h>

#include <memory>
#include <mutex>
#include <span>
#include <vector>

#include "decodelab/model/architecture.h"

namespace decodelab {

// The arguments of forward_tree, in tree_script.h. A place is an index in the cache's pools.
struct TreeInputs {
  int64_t groups = 0;
  std::vector<int64_t> tokens{};
  std::vector<int64_t> positions{};
  std::vector<int64_t> places{};
  std::vector<int64_t> members{};
  std::vector<int64_t> member_of{};
  std::vector<int64_t> key_places{};
  std::vector<int64_t> key_positions{};
  std::vector<int64_t> first_descendant{};
  std::vector<int64_t> last_descendant{};
};

// Any thread may call it. A GPU does the calls' work in their order, so a place may be read as soon
// as the call that fills it has returned, and reused as soon as its last reader has.
class TreeCache {
 public:
  TreeCache(const torch::jit::Module& module, const Architecture& architecture,
            at::ScalarType cache_type, at::Device device);

  // A free place, which is given back with its last holder.
  std::shared_ptr<const int64_t> TakePlace();

  // On a GPU it only queues the work. The pools grow past `most_places` only if they must.
  void Forward(const TreeInputs& inputs, size_t most_places);
  // `out` is [places, vocabulary].
  void Logits(std::span<const int64_t> places, std::span<float> out);
  // [places, width] of float32, on the host.
  at::Tensor Hidden(std::span<const int64_t> places);

  [[nodiscard]] at::Device device() const { return device_; }

 private:
  void Grow(int64_t needed, int64_t most);
  void Call(const char* method, std::vector<c10::IValue> arguments);

  torch::jit::Module module_;
  at::Device device_;

  std::mutex device_mutex_;        // Guards the pools, and keeps each call's operators together.
  std::vector<at::Tensor> pools_;  // For each layer, [places, 2, kv_heads, head_size].
  at::Tensor hidden_pool_;         // [places, width]

  std::mutex places_mutex_;
  int64_t places_made_ = 0;
  std::vector<int64_t> free_places_;
};

}  // namespace decodelab
