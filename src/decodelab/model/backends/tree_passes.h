// Lays a batch of tree nodes out as rectangles, for the reference that gathers each row's keys.
//
// The rows are put in depth-first order and cut into groups. A group gathers the union of its rows'
// paths once, as its keys. The rows that descend from a key are neighbours in that order, so "this
// key is an ancestor of this row" is a comparison of three numbers, which the device can make.
#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "decodelab/model/backends/places.h"

namespace decodelab {

constexpr size_t kMostRowsInGroup = 16;
// A group's keys are at most its longest path, a quarter of that, and this many more.
constexpr size_t kSpareKeysInGroup = 128;

// B rows in G groups, each padded to R members and S keys. The padding of the members
// repeats a row. That of the keys repeats a place and has no descendants, so no unwritten memory is
// ever gathered.
struct TreePass {
  int64_t groups = 0;
  std::vector<int64_t> rows;       // [B]: indices in the batch.
  std::vector<int64_t> positions;  // [B]
  std::vector<int64_t> members;    // [G, R]: indices in `rows`.
  std::vector<int64_t> member_of;  // [B]: an index in `members`.
  std::vector<int32_t> keys;       // [G, S]: places.
  std::vector<int32_t> key_positions;
  // [G, S]: the key's descendants, itself included, are the members from the first to the last.
  std::vector<int32_t> first_descendant;
  std::vector<int32_t> last_descendant;
};

// The working memory of a pass.
struct GatheringCost {
  int64_t key_bytes = 0;   // For each of the G S keys.
  int64_t pair_bytes = 0;  // For each of the G R S pairs of a member and a key.
};

// There is one pass, unless it would take more than `most_bytes`. A pass has at least one group.
std::vector<TreePass> PlanTreePasses(std::span<const PlacePath> paths, GatheringCost cost,
                                     int64_t most_bytes);

}  // namespace decodelab
