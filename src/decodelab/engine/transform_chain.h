// The transforms that a cell has on, in their order.
#pragma once

#include <span>
#include <vector>

#include "decodelab/api/registry.h"

namespace decodelab {

class TransformChain {
 public:
  TransformChain() = default;
  // `transforms` must outlive the chain.
  TransformChain(std::span<const Transform> transforms, const Settings& settings);

  // If a transform would remove every token, the one that was likeliest before it stays.
  void Apply(std::span<float> logits, History history) const;

  [[nodiscard]] bool empty() const { return steps_.empty(); }
  // Equal for chains that do the same.
  [[nodiscard]] uint64_t id() const { return id_; }

 private:
  struct Step {
    const Transform* transform;
    Value value;
    Settings parameters{};
  };
  std::vector<Step> steps_;
  uint64_t id_ = 0;
};

}  // namespace decodelab
