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

Tree::~Tree() {
  for (const NodeRef* node : ByDepth() | std::views::reverse) Remove(**node);
}

NodeRef Tree::Descend(NodeRef from, std::span<const Token> tokens) {
  if (!from) from = empty_;
  for (const Token token : tokens) {
    NodeRef& child = from->children[token];
    if (!child) {
      child = std::make_shared<Node>(from.get(), token, kNoSlot, from->depth + 1);
      ++size_;
    }
    from = child;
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
  for (size_t done = 0; done < nodes.size();) add_children(**nodes[done++]);
  return nodes;
}

void Tree::Remove(Node& leaf) {
  if (leaf.slot != kNoSlot) runner_.Release(leaf.slot);
  leaf.parent->children.erase(Token{leaf.token});
  --size_;
}

}  // namespace decodelab
