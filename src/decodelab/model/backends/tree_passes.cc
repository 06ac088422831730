#include "decodelab/model/backends/tree_passes.h"

#include <algorithm>
#include <span>

#include "decodelab/base/arithmetic.h"

namespace decodelab {
namespace {

struct SortedRow {
  int64_t index;              // In the batch.
  std::vector<int32_t> path;  // The place of each position.
  size_t shared = 0;          // How much of its path it has in common with the row before it.
};

struct RowGroup {
  std::span<const SortedRow> rows;
  size_t keys = 0;
};

std::vector<SortedRow> DepthFirst(std::span<const PlacePath> paths) {
  std::vector<SortedRow> rows;
  for (const PlacePath& path : paths) {
    std::vector<int32_t> places;
    for (const PlaceRun& run : path) {
      for (int32_t place = run.begin; place < run.end; ++place) places.push_back(place);
    }
    rows.push_back({std::ssize(rows), std::move(places)});
  }
  std::ranges::sort(rows, {}, &SortedRow::path);
  for (size_t r = 1; r < rows.size(); ++r) {
    const std::vector<int32_t>& path = rows[r].path;
    rows[r].shared = std::ranges::mismatch(path, rows[r - 1].path).in1 - path.begin();
  }
  return rows;
}

std::vector<RowGroup> CutIntoGroups(std::span<const SortedRow> rows, size_t most_rows) {
  size_t longest = 0;
  for (const SortedRow& row : rows) longest = std::max(longest, row.path.size());
  const size_t most_keys = longest + longest / 4 + kSpareKeysInGroup;

  std::vector<RowGroup> groups;
  for (const SortedRow& row : rows) {
    const size_t new_keys = row.path.size() - row.shared;
    if (!groups.empty() && groups.back().rows.size() < most_rows &&
        groups.back().keys + new_keys <= most_keys) {
      RowGroup& group = groups.back();
      group = {{group.rows.data(), group.rows.size() + 1}, group.keys + new_keys};
    } else {
      groups.push_back({{&row, 1}, row.path.size()});
    }
  }
  return groups;
}

void AddGroup(const RowGroup& group, size_t members, size_t keys, TreePass& pass) {
  const size_t end_of_members = pass.members.size() + members;
  const size_t end_of_keys = pass.keys.size() + keys;
  std::vector<size_t> keys_of_path;  // Indices in pass.keys, for the latest row.
  for (const SortedRow& row : group.rows) {
    const auto index = static_cast<int32_t>(pass.rows.size());
    pass.rows.push_back(row.index);
    pass.positions.push_back(std::ssize(row.path) - 1);
    pass.member_of.push_back(std::ssize(pass.members));
    pass.members.push_back(index);

    keys_of_path.resize(std::min(keys_of_path.size(), row.shared));
    for (const size_t key : keys_of_path) pass.last_descendant[key] = index;
    for (const int32_t place : std::span(row.path).subspan(keys_of_path.size())) {
      pass.key_positions.push_back(static_cast<int32_t>(keys_of_path.size()));
      keys_of_path.push_back(pass.keys.size());
      pass.keys.push_back(place);
      pass.first_descendant.push_back(index);
      pass.last_descendant.push_back(index);
    }
  }
  pass.members.resize(end_of_members, std::ssize(pass.rows) - 1);
  pass.keys.resize(end_of_keys, group.rows.back().path.back());
  pass.key_positions.resize(end_of_keys, 0);
  pass.first_descendant.resize(end_of_keys, 0);
  pass.last_descendant.resize(end_of_keys, -1);
  ++pass.groups;
}

}  // namespace

std::vector<TreePass> PlanTreePasses(std::span<const PlacePath> paths, GatheringCost cost,
                                     int64_t most_bytes) {
  if (paths.empty()) return {};
  const std::vector<SortedRow> rows = DepthFirst(paths);
  // All groups are padded to the largest, so none may be much larger than the average.
  const size_t fewest_groups = CutIntoGroups(rows, kMostRowsInGroup).size();
  const size_t most_rows = std::min(kMostRowsInGroup, CeilDiv(2 * rows.size(), fewest_groups));
  const std::vector<RowGroup> groups = CutIntoGroups(rows, most_rows);

  size_t members = 0;
  size_t keys = 0;
  for (const RowGroup& group : groups) {
    members = std::max(members, group.rows.size());
    keys = std::max(keys, group.keys);
  }
  const size_t group_bytes = keys * (cost.key_bytes + members * cost.pair_bytes);
  const size_t most_groups = std::max<size_t>(1, most_bytes / group_bytes);

  std::vector<TreePass> passes(CeilDiv(groups.size(), most_groups));
  for (size_t g = 0; g < groups.size(); ++g) {
    AddGroup(groups[g], members, keys, passes[g * passes.size() / groups.size()]);
  }
  return passes;
}

}  // namespace decodelab
