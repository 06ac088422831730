// The memory that one set takes beside its nodes in the cache.
#pragma once

#include <cstddef>
#include <cstdint>

#include "decodelab/decoding/engine/generation_config.h"

namespace decodelab {

constexpr int64_t kVisitBytes = 1536;  // A prefix in a frontier, with its next few children.

constexpr int64_t Times(size_t count, int64_t bytes_each) {
  return static_cast<int64_t>(count) * bytes_each;
}

// The Samples of one set, if every sequence runs to max_new_tokens.
int64_t ResultBytes(const GenerationConfig& config);
// The most that one set holds beside its nodes, while it is decoded, saved or measured.
// `visits` is for a strategy that has most_visits.
int64_t SetBytes(const GenerationConfig& config, size_t visits);
inline int64_t SetBytes(const GenerationConfig& config) {
  return SetBytes(config, config.most_visits());
}

}  // namespace decodelab
