#include "decodelab/decoding/engine/tree.h"

#include <ranges>

#include "decodelab/base/errors.h"

namespace decodelab {

// Leaf by leaf, without recursion, as the tree may be deep. It allocates nothing, as it may run
// because memory has run out.
Tree::~Tree() {
  Node* node = prompt_.back()->node.get();
  while (size_ > 0) {
    while (!ChildrenOf(*node).empty()) node = ChildrenOf(*node).begin()->second.get();
    Node* parent = node->parent;
    Remove(*node);
    node = parent;
  }
}

NodeRef Tree::Descend(NodeRef from, std::span<const Token> tokens) {
  for (const Token token : tokens) {
    if (from->depth < prompt_.size()) {
      from = prompt_[from->depth]->node;
      Assert(from->token == token, "a set that starts within a prompt follows it");
      continue;
    }
    Node::Children& children = ChildrenOf(*from);
    auto child = children.find(token);
    if (child == children.end()) {
      NodeRef added = std::make_shared<Node>(from.get(), token, kNoSlot, from->depth + 1);
      child = children.emplace(token, std::move(added)).first;
      ++size_;
    }
    from = child->second;
  }
  return from;
}

void Tree::Allocate(Node& node, std::vector<Slot>& slots) {
  std::vector<Node*> lacking;
  for (Node* at = &node; at->slot == kNoSlot; at = at->parent) lacking.push_back(at);
  for (Node* at : lacking | std::views::reverse) {
    at->slot = runner_.Add(at->parent->slot, at->token);
    slots.push_back(at->slot);
  }
}

void Tree::Evict(size_t count) {
  for (const NodeRef* node : ByDepth() | std::views::reverse) {
    if (count == 0) return;
    if (node->use_count() > 1 || !(*node)->children.empty()) continue;
    Remove(**node);
    --count;
  }
}

Node::Children& Tree::ChildrenOf(Node& node) {
  return node.depth == prompt_.size() ? after_prompt_ : node.children;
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
  if (leaf.slot != kNoSlot) runner_.Release(leaf.slot);
  const Token token = leaf.token;  // A copy, as erasing destroys the leaf.
  ChildrenOf(*leaf.parent).erase(token);
  --size_;
}

}  // namespace decodelab
