// Attention over a tree of cached positions, with nothing gathered or reordered.
#pragma once

#include <cstddef>
#include <span>

#include "decodelab/base/arithmetic.h"

namespace decodelab {

// In a slot, a head's key and then its value are each padded with zeros to this many floats.
constexpr size_t PaddedHead(size_t head_size) { return CeilDiv(head_size, 64) * 64; }

struct AttentionRow {
  std::span<const float* const> path;  // The slots from position 0 to this row's own.
  const float* query;
  float* out;
};

constexpr size_t kAttentionGroup = 16;

// One head, whose key lies `offset` floats into each slot, for up to kAttentionGroup rows. They go
// through the positions together, so that shared ancestors are read from memory once. A row's
// result does not depend on the other rows.
void Attend(std::span<const AttentionRow> rows, size_t offset, size_t head_size);

}  // namespace decodelab
