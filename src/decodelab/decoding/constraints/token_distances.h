// How many tokens are needed, at the least, to get from a position to an allowed text.
#pragma once

#include <limits>
#include <map>

#include "decodelab/api/constraint.h"
#include "decodelab/decoding/constraints/byte_automaton.h"

namespace decodelab {

// It follows the vocabulary from position to position, for a fixed amount of work. That gives the
// true count for most patterns. Beyond it, a token is taken to be as long as the longest.
class TokenDistances {
 public:
  static constexpr size_t kNever = std::numeric_limits<size_t>::max();

  // Both must outlive it.
  TokenDistances(const ByteAutomaton& automaton, const Vocabulary& vocabulary);

  [[nodiscard]] size_t AtLeast(const ByteAutomaton::Position& position) const;
  // No count but kNever is above this.
  [[nodiscard]] size_t largest() const { return largest_; }

 private:
  [[nodiscard]] size_t BoundFromBytes(const ByteAutomaton::Position& position) const;

  const ByteAutomaton& automaton_;
  size_t longest_token_;
  std::map<ByteAutomaton::Position, size_t> distances_;
  size_t largest_;
};

}  // namespace decodelab
