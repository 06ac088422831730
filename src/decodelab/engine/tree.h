// The prefix tree of one prompt. Each distinct prefix is one node, with at most one cache slot.
#pragma once

#include <map>
#include <memory>
#include <span>
#include <vector>

#include "decodelab/model/model.h"

namespace decodelab {

struct Node;
// While one of these exists outside the tree, the node and its ancestors stay.
using NodeRef = std::shared_ptr<Node>;

struct Node {
  Node* parent = nullptr;
  Token token = 0;
  Slot slot = kNoSlot;
  size_t depth = 0;  // Tokens in the prefix.
  std::map<Token, NodeRef> children{};

  [[nodiscard]] std::vector<Token> Tokens() const;
};

class Tree {
 public:
  explicit Tree(ModelRunner& runner) : runner_(runner) {}
  Tree(const Tree&) = delete;
  Tree& operator=(const Tree&) = delete;
  ~Tree();

  // The node that `tokens` lead to from `from`, or from the empty prefix if that is null.
  NodeRef Descend(NodeRef from, std::span<const Token> tokens);
  // Gives slots to `node` and its ancestors where they lack them, and appends those, parents first.
  void Allocate(Node& node, std::vector<Slot>& slots);
  // Removes up to `count` nodes that nothing refers to, deepest first: they are shared least.
  void Evict(size_t count);

  [[nodiscard]] size_t size() const { return size_; }

 private:
  [[nodiscard]] std::vector<const NodeRef*> ByDepth() const;
  void Remove(Node& leaf);

  ModelRunner& runner_;
  NodeRef empty_ = std::make_shared<Node>();
  size_t size_ = 0;
};

}  // namespace decodelab
