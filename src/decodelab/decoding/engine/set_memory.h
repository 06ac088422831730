// The memory that one set takes.
#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>

#include "decodelab/base/arithmetic.h"
#include "decodelab/decoding/engine/generation_config.h"

namespace decodelab {

// An amount of the budget: nodes of the cache, and bytes for all else that sets hold.
struct Memory {
  int64_t nodes = 0;
  int64_t bytes = 0;

  [[nodiscard]] bool Covers(const Memory& other) const {
    return other.nodes <= nodes && other.bytes <= bytes;
  }
  Memory operator+(const Memory& other) const { return {nodes + other.nodes, bytes + other.bytes}; }
  bool operator==(const Memory&) const = default;
};

inline Memory Least(const Memory& a, const Memory& b) {
  return {std::min(a.nodes, b.nodes), std::min(a.bytes, b.bytes)};
}
inline Memory Most(const Memory& a, const Memory& b) {
  return {std::max(a.nodes, b.nodes), std::max(a.bytes, b.bytes)};
}

constexpr int64_t kVisitBytes = 1536;  // A prefix in a frontier, with its next few children.

constexpr int64_t Times(size_t count, int64_t bytes_each) {
  return static_cast<int64_t>(count) * bytes_each;
}

// In all of these, its sequences have `length` tokens.

// The Samples of one set.
int64_t ResultBytes(const GenerationConfig& config, size_t length);
// The most that one set holds beside its nodes, while it is decoded, saved or measured.
// `visits` is for a strategy that has most_visits.
int64_t SetBytes(const GenerationConfig& config, size_t length, size_t visits);
inline int64_t SetBytes(const GenerationConfig& config, size_t length) {
  return SetBytes(config, length, config.most_visits());
}
// Enough for the set to finish, with as few sequences at a time as its strategy allows.
inline Memory MemoryOfSet(const GenerationConfig& config, size_t length) {
  constexpr size_t kMostForks = 4096;  // So that the product cannot overflow.
  const size_t sets = std::min(kMostForks, CeilDiv(config.ExpectedSequences(length), config.width));
  return {static_cast<int64_t>(config.Nodes(config.fewest_live(), length)),
          Times(sets, SetBytes(config, length))};
}

}  // namespace decodelab
