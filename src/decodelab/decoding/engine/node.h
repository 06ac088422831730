// One distinct prefix, with at most one slot in the cache of each context.
#pragma once

#include <map>
#include <memory>
#include <vector>

#include "decodelab/base/hash.h"
#include "decodelab/model/model.h"

namespace decodelab {

// A place in the cache of one context. Contexts with the same model have the same runner.
struct ContextSlot {
  size_t context;
  ModelRunner* runner;
  Slot slot;
};

struct Node;
// The tree evicts the nodes that nothing refers to before the others.
using NodeRef = std::shared_ptr<Node>;

struct Node {
  using Children = std::map<Token, NodeRef>;

  Node(Node* parent, Token token)
      : parent(parent),
        token(token),
        depth(parent == nullptr ? 1 : parent->depth + 1),
        id(Chain(parent == nullptr ? 0 : parent->id, token)) {}

  Node* parent;  // Null for a prompt's first token.
  Token token;
  Slot slot = kNoSlot;  // In the job's own context, or in that of the prompt that it is part of.
  std::vector<Slot> other_slots;  // From context 1 on, as far as any has been given.
  size_t depth;                   // Tokens in the prefix.
  uint64_t id;                    // A hash of them.
  Children children;              // Empty in a prompt's nodes, which belong to no one tree.
  bool evicted = false;           // It is then in no tree, and has neither a parent nor slots.

  [[nodiscard]] std::vector<Token> Tokens() const {
    std::vector<Token> tokens(depth);
    for (const Node* node = this; node != nullptr; node = node->parent) {
      tokens[node->depth - 1] = node->token;
    }
    return tokens;
  }
};

}  // namespace decodelab
