// Thompson's nondeterministic automaton for `constraint` and `forbid` together.
#pragma once

#include <cstdint>
#include <vector>

#include "decodelab/decoding/constraints/pattern_parser.h"

namespace decodelab {

// A text is allowed if, at its end, some path has reached kMatched and none kForbidden.
struct Nfa {
  struct Node {
    enum Kind : uint8_t {
      kCharacter,
      kAnchor,
      kSplit,
      kMatched,
      kForbidden,  // A path that gets here stays.
    };
    Kind kind = kSplit;
    uint32_t next = 0;
    uint32_t other = 0;       // The second way out of a split.
    uint32_t characters = 0;  // An index into `character_sets`.
    Anchor anchor = Anchor::kTextStart;
    const PatternSource* source = nullptr;  // With `place`, where the node comes from, if anywhere.
    size_t place = 0;
  };

  // Either may be null. They must outlive the automaton.
  Nfa(const SyntaxTree* constraint, const SyntaxTree* forbid);

  std::vector<Node> nodes;
  std::vector<CodePoints> character_sets;
  std::vector<uint32_t> starts;
  uint32_t first_of_forbid = 0;  // The nodes before it are those of the constraint.
};

}  // namespace decodelab
