// What is behind a Prefix.
#pragma once

#include <array>
#include <memory>
#include <mutex>
#include <vector>

#include "decodelab/api/strategy.h"
#include "decodelab/engine/tree.h"

namespace decodelab {

// What `record` keeps about the position that predicts a token. A large set holds one for each of
// its tokens, so the likeliest tokens are stored in place.
struct PositionRecord {
  static constexpr size_t kMostTop = 5;

  double entropy = 0;
  std::array<double, kMostTop> top_logprobs{};
  std::array<Token, kMostTop> top_tokens{};
  uint32_t top_count = 0;
  std::vector<float> extras;

  [[nodiscard]] TopLogprobs Top() const;
};

// One generated token, with a pointer back. Unlike a node it belongs to one set, as its
// log-probabilities depend on the cell, and it holds no cache.
struct Link {
  Link(std::shared_ptr<const Link> previous, const Candidate& candidate,
       std::shared_ptr<const PositionRecord> record)
      : previous(std::move(previous)), candidate(candidate), record(std::move(record)) {}
  Link(const Link&) = delete;
  Link& operator=(const Link&) = delete;
  ~Link();

  std::shared_ptr<const Link> previous;
  Candidate candidate;
  std::shared_ptr<const PositionRecord> record;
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
  // Set by the first visit, for the links of its children. Several threads may visit one prefix.
  mutable std::shared_ptr<const PositionRecord> record;
  mutable std::once_flag recorded;

  [[nodiscard]] std::vector<Token> LastTokens(size_t count) const;
};

}  // namespace decodelab
