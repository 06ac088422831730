#include "decodelab/decoding/engine/tree.h"

#include <ranges>
#include <utility>

#include "decodelab/base/errors.h"

namespace decodelab {

// Leaf by leaf, without recursion, as the tree may be deep. It allocates nothing, as it may run
// because memory has run out.
Tree::~Tree() {
  Node* node = prompt().back()->node.get();
  while (size_ > 0) {
    while (!ChildrenOf(*node).empty()) node = ChildrenOf(*node).begin()->second.get();
    Node* parent = node->parent;
    Remove(*node);
    node = parent;
  }
}

NodeRef Tree::Descend(NodeRef from, std::span<const Token> tokens) {
  for (const Token token : tokens) {
    if (from->depth < prompt().size()) {
      from = prompt()[from->depth]->node;
      Assert(from->token == token, "a set that starts within a prompt follows it");
      continue;
    }
    Node::Children& children = ChildrenOf(*from);
    auto child = children.find(token);
    if (child == children.end()) {
      NodeRef added = std::make_shared<Node>(from.get(), token);
      child = children.emplace(token, std::move(added)).first;
      ++size_;
    }
    from = child->second;
  }
  return from;
}

// An id that only pads another model's vocabulary has no text, so a model that lacks it skips it.
Node& Tree::SeenIn(Node& node, size_t context) {
  Node* seen = &node;
  while (seen->depth > prompt().size() &&
         std::cmp_greater_equal(seen->token, vocabularies_[context])) {
    seen = seen->parent;
  }
  return *seen;
}

// In another context, that context's whole prompt stands in the place of the job's own.
Slot& Tree::SlotOf(Node& node, size_t context) {
  if (context == 0) return node.slot;
  Assert(node.depth >= prompt().size(), "a set that starts within a prompt has one context");
  if (node.depth == prompt().size()) return prompt(context).back()->node->slot;
  node.other_slots.resize(prompts_.size() - 1, kNoSlot);
  return node.other_slots[context - 1];
}

ContextSlot Tree::Allocate(Node& node, size_t context, std::vector<ContextSlot>& slots) {
  ModelRunner& runner = RunnerOf(context);
  std::vector<Node*> lacking;
  Node& last = SeenIn(node, context);
  for (Node* at = &last; SlotOf(*at, context) == kNoSlot; at = &SeenIn(*at->parent, context)) {
    lacking.push_back(at);
  }
  for (Node* at : lacking | std::views::reverse) {
    Slot& slot = SlotOf(*at, context);
    slot = runner.Add(SlotOf(SeenIn(*at->parent, context), context), at->token);
    slots.push_back({context, &runner, slot});
  }
  return {context, &runner, SlotOf(last, context)};
}

int64_t Tree::Evict(int64_t count, const std::function<bool(const NodeRef&)>& must_stay) {
  if (count <= 0) return 0;
  int64_t removed = 0;
  for (const NodeRef* node : ByDepth() | std::views::reverse) {
    if (!(*node)->children.empty() || must_stay(*node)) continue;
    Remove(**node);
    if (++removed == count) break;
  }
  return removed;
}

Node::Children& Tree::ChildrenOf(Node& node) {
  return node.depth == prompt().size() ? after_prompt_ : node.children;
}

std::vector<const NodeRef*> Tree::ByDepth() const {
  std::vector<const NodeRef*> nodes;
  const auto add = [&](const Node::Children& children) {
    for (const auto& [token, child] : children) nodes.push_back(&child);
  };
  add(after_prompt_);
  for (size_t i = 0; i < nodes.size(); ++i) add((*nodes[i])->children);
  return nodes;
}

void Tree::Remove(Node& leaf) {
  for (size_t context = 0; context <= leaf.other_slots.size(); ++context) {
    const Slot slot = std::exchange(SlotOf(leaf, context), kNoSlot);
    if (slot != kNoSlot) RunnerOf(context).Release(slot);
  }
  leaf.evicted = true;
  const Token token = leaf.token;  // A copy, as erasing may destroy the leaf.
  ChildrenOf(*std::exchange(leaf.parent, nullptr)).erase(token);
  --size_;
}

}  // namespace decodelab
