// Divides the attention of one pass into tasks, so that rows with a common prefix read it together.
#pragma once

#include <span>
#include <vector>

#include "decodelab/model/backends/cpu/kv_cache.h"

namespace decodelab {

// It serves every head of every layer that has its window.
class AttentionPlan {
 public:
  struct Row {
    size_t index;  // Among the rows of the pass.
    size_t begin;  // It sees the positions [begin, end).
    size_t end;
    std::span<const BlockPlaces* const> blocks;
  };

  // A row sees `window` positions, or all if that is 0. A group has at most `most_rows`.
  void Make(std::span<const CachedPosition* const> positions, size_t window, size_t most_rows);

  [[nodiscard]] const std::vector<std::span<const Row>>& groups() const { return groups_; }

 private:
  void ListRows(std::span<const CachedPosition* const> positions, size_t window);
  void CutIntoGroups(size_t most_rows);

  std::vector<const BlockPlaces*> blocks_;
  std::vector<Row> rows_;
  std::vector<std::span<const Row>> groups_;
};

}  // namespace decodelab
