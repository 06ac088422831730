// How many tokens are needed to get from a position to an allowed text.
#pragma once

#include <limits>
#include <map>

#include "decodelab/api/constraint.h"
#include "decodelab/decoding/constraints/byte_automaton.h"

namespace decodelab {

// It follows the vocabulary from position to position, for a fixed amount of work. That gives the
// true count for most patterns. Beyond it there are only bounds: a token may be as long as the
// longest, or as short as one byte.
class TokenDistances {
 public:
  static constexpr size_t kNever = std::numeric_limits<size_t>::max();

  enum Bound : uint8_t { kAtLeast, kAtMost };

  // Both must outlive it.
  TokenDistances(const ByteAutomaton& automaton, const Vocabulary& vocabulary, Bound bound);

  [[nodiscard]] size_t From(const ByteAutomaton::Position& position) const;
  // No count but kNever is above this.
  [[nodiscard]] size_t largest() const { return largest_; }

 private:
  [[nodiscard]] size_t BoundFromBytes(const ByteAutomaton::Position& position) const;

  const ByteAutomaton& automaton_;
  Bound bound_;
  size_t token_bytes_;  // Of a token beyond the explored positions.
  std::map<ByteAutomaton::Position, size_t> distances_;
  size_t largest_;
};

}  // namespace decodelab
