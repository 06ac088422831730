// The portable backend's module with its cache, which all the model's runners share.
#pragma once

#include <torch/csrc/jit/api/module.h>

#include <functional>
#include <mutex>
#include <set>
#include <span>
#include <vector>

#include "decodelab/model/backends/torch/device.h"
#include "decodelab/model/backends/torch/recent_vectors.h"
#include "decodelab/model/backends/torch/tree_attention.h"
#include "decodelab/model/backends/torch_backend.h"

namespace decodelab {

struct TreePosition {
  TreePosition(PlacePool& pool, const TreePosition* parent, Token token, int64_t most_places)
      : place(pool, parent == nullptr ? nullptr : &parent->place, most_places), token(token) {}

  Place place;
  Token token;
  // Its final hidden vector is here if those are kept. If not, it had this number among the
  // RecentVectors.
  mutable std::vector<float> hidden;
  mutable int64_t hidden_number = -1;
};

using TreePositions = std::vector<const TreePosition*>;

// Any thread may call it. A GPU does the calls' work in their order, so a place may be read as soon
// as the call that fills it has returned, and reused as soon as its last reader has.
class TreeCache {
 public:
  TreeCache(const PortableModel& model, at::Device device);

  // On a GPU it only queues the work. Only the first `with_outputs` rows will be asked for logits.
  void Forward(const TreePositions& rows, size_t with_outputs, const RunnerLimits& limits);

  struct StartedLogits {
    std::function<void()> wait;
    size_t recomputed_rows;  // Those whose hidden vectors were no longer there.
  };
  // `out` is [rows, vocabulary].
  StartedLogits StartLogits(const TreePositions& rows, std::span<float> out,
                            const RunnerLimits& limits);

  [[nodiscard]] PlacePool& places() { return places_; }
  [[nodiscard]] at::Device device() const { return device_; }
  [[nodiscard]] AttentionMethod method() const { return method_; }

 private:
  // These need the lock.
  void GrowPools(const RunnerLimits& limits);
  at::Tensor RunLayers(const TreePositions& rows, const RunnerLimits& limits);
  void Remember(std::span<const TreePosition* const> rows, const at::Tensor& hidden,
                const RunnerLimits& limits);
  size_t RecomputeForgotten(const TreePositions& rows, const RunnerLimits& limits);
  [[nodiscard]] at::Tensor Recall(const TreePositions& rows, const RunnerLimits& limits) const;
  c10::IValue Call(const char* method, std::vector<c10::IValue> arguments);

  at::Device device_;
  HeadShape shape_;
  std::set<size_t> windows_;
  AttentionMethod method_;
  torch::jit::Module module_;
  PlacePool places_;

  std::mutex mutex_;               // Guards what follows, and keeps each call's operators together.
  std::vector<at::Tensor> pools_;  // By layer.
  IdleMemory idle_memory_;
  RecentVectors recent_hidden_;
};

}  // namespace decodelab
