// One distinct prefix, with at most one slot in a runner's cache.
#pragma once

#include <map>
#include <memory>
#include <vector>

#include "decodelab/model/model.h"

namespace decodelab {

struct Node;
// A reference pins a generated node and its ancestors: the tree does not evict them.
using NodeRef = std::shared_ptr<Node>;

struct Node {
  using Children = std::map<Token, NodeRef>;

  Node* parent = nullptr;  // Null for a prompt's first token.
  Token token = 0;
  Slot slot = kNoSlot;
  size_t depth = 0;     // Tokens in the prefix.
  Children children{};  // Empty in a prompt's nodes, which belong to no one tree.

  [[nodiscard]] std::vector<Token> Tokens() const {
    std::vector<Token> tokens(depth);
    for (const Node* node = this; node != nullptr; node = node->parent) {
      tokens[node->depth - 1] = node->token;
    }
    return tokens;
  }
};

}  // namespace decodelab
