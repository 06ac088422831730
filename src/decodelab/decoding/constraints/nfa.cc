#include "decodelab/decoding/constraints/nfa.h"

#include <ranges>

#include "decodelab/base/errors.h"

namespace decodelab {
namespace {

constexpr size_t kMostNfaSteps = 500'000;
constexpr uint32_t kAnyCharacter = 0;  // The first of the character sets.

uint32_t AddNode(Nfa& nfa, const Nfa::Node& node) {
  nfa.nodes.push_back(node);
  return nfa.nodes.size() - 1;
}

// Any text, and then `next`.
uint32_t AddAnyText(Nfa& nfa, uint32_t next) {
  const uint32_t loop = AddNode(nfa, {.kind = Nfa::Node::kSplit, .next = next});
  const uint32_t any =
      AddNode(nfa, {.kind = Nfa::Node::kCharacter, .next = loop, .characters = kAnyCharacter});
  nfa.nodes[loop].other = any;
  return loop;
}

// Builds one pattern from its end to its start.
class NfaBuilder {
 public:
  NfaBuilder(Nfa& nfa, const SyntaxTree& tree)
      : nfa_(nfa), tree_(tree), first_set_(nfa.character_sets.size()) {
    nfa.character_sets.insert(nfa.character_sets.end(), tree.character_sets.begin(),
                              tree.character_sets.end());
  }

  // Returns the node at which `syntax` starts. It leads to `next`.
  uint32_t Build(const SyntaxNode& syntax, uint32_t next) {
    if (++steps_ > kMostNfaSteps) {
      Refuse("{} is too large at character {}: with its repeats written out, it has over {} items",
             tree_.source.Name(), tree_.source.CharacterAt(syntax.place), kMostNfaSteps);
    }
    switch (syntax.kind) {
      case SyntaxNode::kCharacter: {
        const auto set = static_cast<uint32_t>(first_set_ + syntax.characters);
        return Add(syntax, {.kind = Nfa::Node::kCharacter, .next = next, .characters = set});
      }
      case SyntaxNode::kAnchor:
        return Add(syntax, {.kind = Nfa::Node::kAnchor, .next = next, .anchor = syntax.anchor});
      case SyntaxNode::kSequence:
        for (const SyntaxNode& item : syntax.children | std::views::reverse) {
          next = Build(item, next);
        }
        return next;
      case SyntaxNode::kChoice:
        return BuildChoice(syntax, next);
      case SyntaxNode::kRepeat:
        return BuildRepeat(syntax, next);
    }
    return next;
  }

 private:
  uint32_t Add(const SyntaxNode& syntax, Nfa::Node node) {
    node.source = &tree_.source;
    node.place = syntax.place;
    return AddNode(nfa_, node);
  }

  uint32_t Split(const SyntaxNode& syntax, uint32_t one, uint32_t other) {
    return Add(syntax, {.kind = Nfa::Node::kSplit, .next = one, .other = other});
  }

  uint32_t BuildChoice(const SyntaxNode& choice, uint32_t next) {
    uint32_t start = Build(choice.children[0], next);
    for (const SyntaxNode& option : choice.children | std::views::drop(1)) {
      start = Split(choice, start, Build(option, next));
    }
    return start;
  }

  // x{2,4} becomes xx(x(x)?)?, in which a text has only one path.
  uint32_t BuildRepeat(const SyntaxNode& repeat, uint32_t next) {
    const SyntaxNode& item = repeat.children[0];
    uint32_t start = next;
    if (repeat.max == SyntaxNode::kUnbounded) {
      start = Split(repeat, next, next);
      const uint32_t again = Build(item, start);
      nfa_.nodes[start].other = again;
    } else {
      for (size_t i = repeat.min; i < repeat.max; ++i) {
        start = Split(repeat, next, Build(item, start));
      }
    }
    for (size_t i = 0; i < repeat.min; ++i) start = Build(item, start);
    return start;
  }

  Nfa& nfa_;
  const SyntaxTree& tree_;
  size_t first_set_;
  size_t steps_ = 0;
};

}  // namespace

Nfa::Nfa(const SyntaxTree* constraint, const SyntaxTree* forbid) : character_sets{AllCodePoints()} {
  const uint32_t matched = AddNode(*this, {.kind = Node::kMatched});
  if (constraint != nullptr) {
    starts.push_back(NfaBuilder(*this, *constraint).Build(constraint->root, matched));
  } else {
    starts.push_back(AddAnyText(*this, matched));
  }
  first_of_forbid = nodes.size();
  if (forbid == nullptr) return;
  const uint32_t forbidden = AddNode(
      *this, {.kind = Node::kForbidden, .next = first_of_forbid, .characters = kAnyCharacter});
  starts.push_back(AddAnyText(*this, NfaBuilder(*this, *forbid).Build(forbid->root, forbidden)));
}

}  // namespace decodelab
