// The prefix tree of one job. Each distinct prefix is one node, with a cache slot in each
// context in which it has been read.
#pragma once

#include <functional>
#include <span>
#include <vector>

#include "decodelab/decoding/engine/prompt_cache.h"

namespace decodelab {

// It owns the generated nodes. Those of the prompt may be other jobs' too.
class Tree {
 public:
  // Both have an entry for each context. The prompt is empty for one that the job does not read.
  Tree(std::vector<PromptNodes> prompts, std::span<const size_t> vocabularies)
      : prompts_(std::move(prompts)), vocabularies_(vocabularies) {}
  Tree(const Tree&) = delete;
  Tree& operator=(const Tree&) = delete;
  ~Tree();

  // The node that `tokens` lead to from `from`. They can leave the prompt only at its end.
  NodeRef Descend(NodeRef from, std::span<const Token> tokens);
  // Gives slots in one context to `node` and its ancestors where they lack them, and appends those,
  // parents first. That context's prompt must have its slots already. Returns the node's.
  ContextSlot Allocate(Node& node, size_t context, std::vector<ContextSlot>& slots);
  // Removes up to `count` nodes, and returns how many. The deepest go first, as they are shared
  // least. It spares those that `must_stay` names, and their ancestors.
  int64_t Evict(int64_t count, const std::function<bool(const NodeRef&)>& must_stay);

  [[nodiscard]] const PromptNodes& prompt(size_t context = 0) const { return prompts_[context]; }
  // How many generated nodes there are.
  [[nodiscard]] size_t size() const { return size_; }

 private:
  Node& SeenIn(Node& node, size_t context);
  Slot& SlotOf(Node& node, size_t context);
  [[nodiscard]] ModelRunner& RunnerOf(size_t context) const { return prompt(context)[0]->runner; }
  Node::Children& ChildrenOf(Node& node);
  [[nodiscard]] std::vector<const NodeRef*> ByDepth() const;
  void Remove(Node& leaf);

  std::vector<PromptNodes> prompts_;
  std::span<const size_t> vocabularies_;
  Node::Children after_prompt_;  // This job's children of the prompt's last node.
  size_t size_ = 0;
};

}  // namespace decodelab
