// The prefix tree of one job. Each distinct prefix is one node, with at most one cache slot.
#pragma once

#include <functional>
#include <span>
#include <vector>

#include "decodelab/decoding/engine/prompt_cache.h"

namespace decodelab {

// It owns the generated nodes. Those of the prompt may be other jobs' too.
class Tree {
 public:
  Tree(ModelRunner& runner, PromptNodes prompt) : runner_(runner), prompt_(std::move(prompt)) {}
  Tree(const Tree&) = delete;
  Tree& operator=(const Tree&) = delete;
  ~Tree();

  // The node that `tokens` lead to from `from`. They can leave the prompt only at its end.
  NodeRef Descend(NodeRef from, std::span<const Token> tokens);
  // Gives slots to `node` and its ancestors where they lack them, and appends those, parents first.
  // The prompt must have its slots already.
  void Allocate(Node& node, std::vector<Slot>& slots);
  // Removes up to `count` nodes, and returns how many. The deepest go first, as they are shared
  // least. It spares those that `must_stay` names, and their ancestors.
  int64_t Evict(int64_t count, const std::function<bool(const NodeRef&)>& must_stay);

  [[nodiscard]] const PromptNodes& prompt() const { return prompt_; }
  // How many generated nodes there are.
  [[nodiscard]] size_t size() const { return size_; }

 private:
  Node::Children& ChildrenOf(Node& node);
  [[nodiscard]] std::vector<const NodeRef*> ByDepth() const;
  void Remove(Node& leaf);

  ModelRunner& runner_;
  PromptNodes prompt_;
  Node::Children after_prompt_;  // This job's children of the prompt's last node.
  size_t size_ = 0;
};

}  // namespace decodelab
