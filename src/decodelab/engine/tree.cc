#include "decodelab/engine/tree.h"

#include <ranges>

namespace decodelab {

std::vector<Token> Node::Tokens() const {
  std::vector<Token> tokens(depth);
  for (const Node* node = this; node->depth > 0; node = node->parent) {
    tokens[node->depth - 1] = node->token;
  }
  return tokens;
}

// Leaf by leaf, without recursion, as the tree may be deep. It allocates nothing, as it may run
// because memory has run out.
Tree::~Tree() {
  Node* node = empty_.get();
  while (!empty_->children.empty()) {
    while (!node->children.empty()) node = node->children.begin()->second.get();
    Node* parent = node->parent;
    Remove(*node);
    node = parent;
  }
}

NodeRef Tree::Descend(NodeRef from, std::span<const Token> tokens) {
  if (!from) from = empty_;
  for (const Token token : tokens) {
    auto child = from->children.find(token);
    if (child == from->children.end()) {
      NodeRef added = std::make_shared<Node>(from.get(), token, kNoSlot, from->depth + 1);
      child = from->children.emplace(token, std::move(added)).first;
      ++size_;
    }
    from = child->second;
  }
  return from;
}

void Tree::Allocate(Node& node, std::vector<Slot>& slots) {
  std::vector<Node*> lacking;
  for (Node* at = &node; at->depth > 0 && at->slot == kNoSlot; at = at->parent) {
    lacking.push_back(at);
  }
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

std::vector<const NodeRef*> Tree::ByDepth() const {
  std::vector<const NodeRef*> nodes;
  const auto add_children = [&](const Node& node) {
    for (const auto& [token, child] : node.children) nodes.push_back(&child);
  };
  add_children(*empty_);
  for (size_t i = 0; i < nodes.size(); ++i) add_children(**nodes[i]);
  return nodes;
}

void Tree::Remove(Node& leaf) {
  if (leaf.slot != kNoSlot) runner_.Release(leaf.slot);
  const Token token = leaf.token;  // A copy, as erasing destroys the leaf.
  leaf.parent->children.erase(token);
  --size_;
}

}  // namespace decodelab
