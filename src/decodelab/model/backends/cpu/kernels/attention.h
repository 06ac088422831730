// Attention as matrix products, over a tree of cached positions.
//
// A sequence is cut into blocks at fixed positions. For each block, the queries of all the rows
// that have it are multiplied by its keys, and their weights by its values. A running maximum joins
// the blocks (Milakov and Gimelshein 2018, arXiv 1805.02867). Every sum runs in the order of the
// positions or of a head's elements, so no bit of a row depends on the other rows, or on where its
// positions lie in memory.
#pragma once

#include <array>
#include <cstddef>
#include <span>

#include "decodelab/base/arithmetic.h"
#include "decodelab/model/backends/cpu/kernels/number_type.h"

namespace decodelab {

constexpr size_t kBlockPositions = 64;
constexpr size_t kHeadPadding = 16;

// Where each position of one block has the key of its first head.
using BlockPlaces = std::array<const std::byte*, kBlockPositions>;

// One head of the cache. A position has its key, and then its value, `offset` bytes from its place.
struct CachedHead {
  NumberType type;
  size_t size;
  size_t offset = 0;

  // Keys and values are padded with zeros to this many numbers.
  [[nodiscard]] constexpr size_t padded() const {
    return CeilDiv(size, kHeadPadding) * kHeadPadding;
  }
  // Of one key, or of one value.
  [[nodiscard]] constexpr size_t bytes() const { return padded() * BytesOf(type); }
};

// Stores one position's key and value, each [head.size], as float32 or float16. Returns false if
// the head's type cannot hold them.
[[nodiscard]] bool StoreInCache(const float* key, const float* value, const CachedHead& head,
                                std::byte* place);

struct AttentionRow {
  // The blocks of the positions that it sees, which are [begin, end). The last position is its own.
  std::span<const BlockPlaces* const> blocks;
  size_t begin;
  size_t end;
  const float* queries;       // [queries_per_row][head.size]
  float* out;                 // [queries_per_row][head.size]
  float* log_sums = nullptr;  // [queries_per_row]: the log-sum-exp of the scores, if it is wanted.
};

// out = softmax(scale * query . keys) * values, for each query. Neighbouring rows that have the
// same block read it once.
void Attend(std::span<const AttentionRow> rows, size_t queries_per_row, const CachedHead& head,
            float scale);

}  // namespace decodelab
