// Finds the positions at which each cell differs most from the other of compare_with, and writes
// them to positions.jsonl.
#pragma once

#include <utility>
#include <vector>

#include "decodelab/base/files.h"
#include "decodelab/base/json.h"
#include "decodelab/results/store/saved_set.h"

namespace decodelab {

class PositionList {
 public:
  PositionList(const fs::path& path, const Design& design) : file_(path), design_(design) {}

  // Sets come by cell. A prefix that several samples share is listed once.
  void Add(const SavedSet& set);
  void Commit();

 private:
  struct Position {
    // KL, and total variation to order those that are infinite.
    std::pair<double, double> distance;
    uint64_t prefix_hash;
    Token likeliest;  // For the cell.
    Json record;
  };

  void Insert(Position position);
  void EndCell();

  AtomicFile file_;
  const Design& design_;
  size_t cell_ = 0;
  std::vector<Position> positions_;  // The farthest first.
};

}  // namespace decodelab
