// The deterministic automaton of the allowed texts, which reads one character at a time.
#pragma once

#include <cstdint>
#include <vector>

#include "decodelab/decoding/constraints/alphabet.h"
#include "decodelab/decoding/constraints/pattern_parser.h"

namespace decodelab {

// It is built whole, so that it knows from which states an allowed text can still be reached. Every
// move to any other state leads to kDead.
struct Dfa {
  using State = uint32_t;
  static constexpr State kDead = 0;
  static constexpr State kStart = 1;

  [[nodiscard]] size_t size() const { return accepting.size(); }
  [[nodiscard]] State Next(State state, uint32_t of_class) const {
    return moves[state * alphabet.size() + of_class];
  }

  Alphabet alphabet;
  std::vector<State> moves{};  // [states][classes]
  std::vector<bool> accepting{};
  // The fewest bytes that lead from each state to an allowed text, or 0 if none do.
  std::vector<uint32_t> bytes_to_go{};
};

// One of the two may be null. It refuses patterns that are too large, or that allow no text.
Dfa BuildDfa(const SyntaxTree* constraint, const SyntaxTree* forbid);

}  // namespace decodelab
