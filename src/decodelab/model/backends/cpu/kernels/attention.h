// Attention over a tree of cached positions, with nothing gathered or reordered.
//
// A slot is the KV cache of one position. For each layer and head it holds a key and then a value,
// each [PaddedHead(head_size)]. Rows with a common prefix point to the same slots.
#pragma once

#include <cstddef>
#include <span>

#include "decodelab/base/arithmetic.h"

namespace decodelab {

// Keys and values are padded with zeros to this many floats.
constexpr size_t PaddedHead(size_t head_size) { return CeilDiv(head_size, 64) * 64; }

struct AttentionRow {
  std::span<const float* const> path;  // [positions]: the slots that it sees, its own last.
  const float* query;                  // [head_size]
  float* out;                          // [head_size]
};

constexpr size_t kAttentionGroup = 16;

// out = softmax(scale * query . keys) * values, for up to kAttentionGroup queries that read the
// same head of the cache. That head's key lies `offset` floats into each slot.
//
// The rows go through the positions together, so that shared ancestors are read from memory once.
// A row's result does not depend on the other rows.
void Attend(std::span<const AttentionRow> rows, size_t offset, size_t head_size, float scale);

}  // namespace decodelab
