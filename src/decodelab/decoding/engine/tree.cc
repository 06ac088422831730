#include "decodelab/decoding/engine/tree.h"

#include <ranges>
#include <utility>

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
      NodeRef added = std::make_shared<Node>(from.get(), token);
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
  if (leaf.slot != kNoSlot) runner_.Release(std::exchange(leaf.slot, kNoSlot));
  leaf.evicted = true;
  const Token token = leaf.token;  // A copy, as erasing may destroy the leaf.
  ChildrenOf(*std::exchange(leaf.parent, nullptr)).erase(token);
  --size_;
}

}  // namespace decodelab
