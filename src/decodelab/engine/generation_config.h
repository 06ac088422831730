// A cell's settings, read once into the form that decoding uses.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "decodelab/api/registry.h"
#include "decodelab/engine/transform_chain.h"
#include "decodelab/model/model.h"

namespace decodelab {

struct GenerationConfig {
  // Refuses what `model` cannot give. The strategy and the transforms must outlive the config.
  GenerationConfig(const Strategy& strategy, std::span<const Transform> transforms,
                   Settings settings, const ModelInfo& model);

  // The most generated nodes that a set can hold with this many sequences alive.
  [[nodiscard]] size_t Nodes(size_t lanes) const;
  [[nodiscard]] size_t fewest_lanes() const { return strategy.unrolls ? 1 : width; }
  [[nodiscard]] bool takes_notes() const {
    return record_entropy || record_top || !record_extras.empty();
  }

  const Strategy& strategy;
  Settings settings;
  TransformChain chain;
  size_t width;
  size_t max_new_tokens;
  size_t branching;  // The most children that a prefix can have.

  std::vector<Token> end_tokens;  // Empty without stop_at_eos.
  Strings stop_strings;
  StopPredicate stop_predicate;

  bool record_entropy = false;
  bool record_rank = false;
  bool record_top = false;
  std::vector<std::pair<std::string, size_t>>
      record_extras;  // With the index in ModelRunner::Extras.
};

// The table of noise for one repeat of a prompt. It depends on nothing else, so cells share it.
Noise SetNoise(int64_t seed, std::span<const Token> prompt, size_t occurrence, size_t repeat);

}  // namespace decodelab
