#include "decodelab/model/backends/cpu/attention_plan.h"

#include <algorithm>

namespace decodelab {
namespace {

using PlannedRow = AttentionPlan::Row;

size_t FirstBlock(const PlannedRow& row) { return row.begin / kBlockPositions; }

size_t CommonBlocks(const PlannedRow& a, const PlannedRow& b) {
  return std::ranges::mismatch(a.blocks, b.blocks).in1 - a.blocks.begin();
}

// The places of row.blocks[i], up to the row's own.
std::span<const std::byte* const> PlacesIn(const PlannedRow& row, size_t i) {
  if (i == row.blocks.size()) return {};
  const size_t start = (FirstBlock(row) + i) * kBlockPositions;
  return std::span(*row.blocks[i]).first(std::min(kBlockPositions, row.end - start));
}

// Orders rows as a depth-first walk of their tree would.
bool IsEarlierInTree(const PlannedRow& a, const PlannedRow& b) {
  if (FirstBlock(a) != FirstBlock(b)) return FirstBlock(a) < FirstBlock(b);
  const size_t common = CommonBlocks(a, b);
  if (common == a.blocks.size() || common == b.blocks.size()) return a.end < b.end;
  return std::ranges::lexicographical_compare(PlacesIn(a, common), PlacesIn(b, common));
}

}  // namespace

void AttentionPlan::Make(std::span<const CachedPosition* const> positions, size_t window,
                         size_t most_rows) {
  ListRows(positions, window);
  std::ranges::sort(rows_, IsEarlierInTree);
  CutIntoGroups(most_rows);
}

void AttentionPlan::ListRows(std::span<const CachedPosition* const> positions, size_t window) {
  rows_.clear();
  size_t blocks = 0;
  const auto block_count = [](const Row& row) {
    return CeilDiv(row.end, kBlockPositions) - FirstBlock(row);
  };
  for (const CachedPosition* each : positions) {
    const size_t end = each->position() + 1;
    const size_t begin = window > 0 && end > window ? end - window : 0;
    rows_.push_back({rows_.size(), begin, end, {}});
    blocks += block_count(rows_.back());
  }

  blocks_.resize(blocks);
  std::span<const BlockPlaces*> unused = blocks_;
  for (Row& row : rows_) {
    const std::span<const BlockPlaces*> own = unused.first(block_count(row));
    unused = unused.subspan(own.size());
    const PathBlock* block = &positions[row.index]->block();
    for (size_t i = own.size(); i > 0; --i) {
      own[i - 1] = &block->places;
      block = block->previous;
    }
    row.blocks = own;
  }
}

// Rows that share little gain nothing from one group, and small groups keep the threads evenly
// busy.
void AttentionPlan::CutIntoGroups(size_t most_rows) {
  constexpr size_t kFewestBlocksInGroup = 32;
  groups_.clear();
  size_t first = 0;
  size_t blocks = 0;
  for (size_t r = 0; r < rows_.size(); ++r) {
    blocks += rows_[r].blocks.size();
    const size_t count = r + 1 - first;
    const bool is_full = count == most_rows || r + 1 == rows_.size();
    if (is_full || (blocks >= kFewestBlocksInGroup &&
                    4 * CommonBlocks(rows_[r], rows_[r + 1]) < rows_[r].blocks.size())) {
      groups_.push_back(std::span(rows_).subspan(first, count));
      first = r + 1;
      blocks = 0;
    }
  }
}

}  // namespace decodelab
