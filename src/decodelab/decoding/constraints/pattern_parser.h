// Reads the part of PCRE2's syntax that a finite automaton can follow, and refuses the rest.
#pragma once

#include <cstdint>
#include <limits>
#include <map>
#include <string>
#include <vector>

#include "decodelab/decoding/constraints/code_points.h"
#include "decodelab/decoding/constraints/pattern_source.h"

namespace decodelab {

enum class Anchor : uint8_t {
  kTextStart,
  kTextEnd,
  kTextEndOrLastNewline,  // \Z, and $ without (?m).
  kLineStart,
  kLineEnd,
  kWordBoundary,
  kNoWordBoundary,
};

struct SyntaxNode {
  enum Kind : uint8_t { kCharacter, kAnchor, kSequence, kChoice, kRepeat };
  static constexpr size_t kUnbounded = std::numeric_limits<size_t>::max();

  Kind kind = kSequence;
  size_t place = 0;       // A byte of the pattern.
  size_t characters = 0;  // An index into SyntaxTree::character_sets.
  Anchor anchor = Anchor::kTextStart;
  std::vector<SyntaxNode> children{};
  size_t min = 0;  // How often the one child of a repeat comes.
  size_t max = 0;
};

struct SyntaxTree {
  PatternSource source;
  SyntaxNode root{};
  std::vector<CodePoints> character_sets{};
};

// `fields` has a value for each field that the pattern names.
SyntaxTree ParsePattern(PatternSource source, const std::map<std::string, std::string>& fields);

}  // namespace decodelab
