// The transforms that a cell has on, in their order.
#pragma once

#include <span>
#include <vector>

#include "decodelab/api/registry.h"

namespace decodelab {

// Dividing by so little could overflow. In the limit, the likeliest token has all the mass.
inline bool IsZeroTemperature(double temperature) { return temperature < 1e-20; }

class TransformChain {
 public:
  TransformChain() = default;
  // `transforms` must outlive the chain.
  TransformChain(std::span<const Transform> transforms, const Settings& settings);

  // If a transform would remove every token, the one that was likeliest before it stays.
  void Apply(std::span<float> logits, History history) const;
  // The same, with the mask before the first transform that compares tokens. Returns whether any
  // allowed token is left.
  [[nodiscard]] bool ApplyMasked(std::span<float> logits, History history,
                                 const TokenMask& allowed) const;

  // Whether it matters if a mask comes before the chain or after it.
  [[nodiscard]] bool compares_tokens() const { return per_token_steps_ < steps_.size(); }
  // Whether a temperature of 0 waits for transforms that would otherwise follow it.
  [[nodiscard]] bool defers_temperature() const { return defers_temperature_; }
  [[nodiscard]] bool reads_tokens() const { return reads_tokens_; }
  [[nodiscard]] bool needs_others() const { return needs_others_; }
  [[nodiscard]] bool empty() const { return steps_.empty(); }
  // Equal for chains that do the same.
  [[nodiscard]] uint64_t id() const { return id_; }

 private:
  struct Step {
    const Transform* transform;
    Value value;
    Settings parameters{};

    [[nodiscard]] bool IsGreedy() const;  // Whether it is a temperature of 0.
    void Apply(std::span<float> logits, History history) const;
    void ApplyKeepingOne(std::span<float> logits, const History& history) const;
  };

  void DeferZeroTemperature();

  std::vector<Step> steps_;
  size_t per_token_steps_ = 0;  // How many steps at the start do not compare tokens.
  bool defers_temperature_ = false;
  bool reads_tokens_ = false;
  bool needs_others_ = false;
  uint64_t id_ = 0;
};

// Whether `mask_first` has any effect on a cell with this strategy and these transforms.
bool MaskOrderMatters(const Strategy& strategy, const TransformChain& chain, const Settings& cell,
                      bool constrained);

}  // namespace decodelab
