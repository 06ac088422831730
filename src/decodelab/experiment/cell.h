// A cell: one full choice of settings, in a form in which equal cells are equal.
#pragma once

#include <set>
#include <string>
#include <vector>

#include "decodelab/experiment/keys.h"

namespace decodelab {

// Makes `samples` and `beam_width` default to each other.
void LinkSizes(Settings& settings);

bool Uses(const Strategy& strategy, const Key& key);

// Checks `given`, and keeps the strategy, the sizes and what the strategy uses that is not at its
// default.
Settings NormalizeCell(const Settings& given, const Keys& keys);

// A cell as results show it.
struct CellView {
  std::string label{};
  Settings columns{};  // A value for each column that its strategy has.
  // The columns that need not agree for a comparison: transforms that are off, and a fixed size.
  Strings idle{};
};

struct CellTable {
  Strings columns;
  std::vector<CellView> cells;

  // The columns in which cells differ.
  [[nodiscard]] Strings Varying() const;
};

CellTable DescribeCells(const std::vector<Settings>& cells, const std::set<std::string>& swept,
                        const Keys& keys);

}  // namespace decodelab
