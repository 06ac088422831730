// What is behind a Prefix.
#pragma once

#include <memory>
#include <mutex>
#include <vector>

#include "decodelab/api/strategy.h"
#include "decodelab/engine/tree.h"

namespace decodelab {

// What `record` keeps about the position that predicts a token.
struct Notes {
  double entropy = 0;
  TopLogprobs top;
  std::vector<float> extras;
};

// One generated token, with a pointer back. Unlike a node it belongs to one set, as its
// log-probabilities depend on the cell, and it holds no cache.
struct Link {
  std::shared_ptr<const Link> previous;
  Candidate candidate;
  std::shared_ptr<const Notes> notes;
};

struct Prefix::State {
  std::shared_ptr<const Link> last;
  size_t length = 0;
  double logprob = 0;
  uint64_t id = 0;
  std::optional<Finish> finish;

  // The prefix's own node once it has been visited, and an ancestor's before. A finished prefix
  // has none, so that it keeps no cache alive.
  mutable NodeRef node;
  mutable std::shared_ptr<const Notes> notes;  // For its children.
  mutable std::once_flag noted;                // Several threads may visit copies of one prefix.

  [[nodiscard]] std::vector<Token> LastTokens(size_t count) const;
};

}  // namespace decodelab
