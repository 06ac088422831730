// The logits of one prefix in each context. A context is a model with a prompt: number 0 is the
// cell's own, and the others come from an experiment's `others`.
#pragma once

#include <map>
#include <memory>
#include <span>
#include <string>
#include <utility>
#include <vector>

#include "decodelab/decoding/transforms/softmax.h"

namespace decodelab {

// The context of each of `others` that a cell reads.
using ContextsByName = std::map<std::string, size_t>;

class ContextRows {
 public:
  // A row is empty if no set reads its context.
  explicit ContextRows(std::vector<std::span<const float>> logits) : logits_(std::move(logits)) {}

  // Models with the same tokens may pad their vocabularies to different sizes.
  [[nodiscard]] size_t vocabulary(size_t context) const { return logits_[context].size(); }
  // The distribution over the ids below `size`. Any that the model lacks are removed. It is made
  // once, and lasts as long as this object.
  const Softmax& Of(size_t context, size_t size);
  const Softmax& own() { return Of(0, vocabulary(0)); }
  [[nodiscard]] OtherRows ForPlugins(const ContextsByName& others);

 private:
  std::vector<std::span<const float>> logits_;
  std::map<std::pair<size_t, size_t>, std::shared_ptr<const Softmax>> made_;
};

}  // namespace decodelab
