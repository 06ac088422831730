// How far each cell's draws are from its target, for which a cell of exact draws stands.
#pragma once

#include <optional>
#include <span>
#include <unordered_map>
#include <vector>

#include "decodelab/stats/total_variation.h"
#include "decodelab/store/saved_set.h"
#include "decodelab/tables/task_plan.h"

namespace decodelab {

struct Distances {
  TotalVariation tokens;
  TotalVariation texts;
};

// It holds the distinct sequences' hashes until the end, as the exact cell may come last.
class DistanceMeter {
 public:
  explicit DistanceMeter(const TaskPlan& plan) : plan_(plan), draws_(plan.cells.size()) {}

  // `weights` are those of the set's WeightedSet. A cell that has no exact cell is passed over.
  void Add(const SavedSet& set, std::span<const double> weights);
  // Empty if either cell lacks the prompt, has one repeat of it, or ran out of rows on it.
  [[nodiscard]] std::optional<Distances> Measure(size_t cell, uint64_t prompt_hash) const;

 private:
  struct Draws {
    FoldedDistribution tokens;
    FoldedDistribution texts;
    bool ran_out_of_rows = false;
  };

  [[nodiscard]] const Draws* FindWhole(size_t cell, uint64_t prompt_hash) const;

  const TaskPlan& plan_;
  std::vector<std::unordered_map<uint64_t, Draws>> draws_;  // [cell], by the prompt's hash.
};

}  // namespace decodelab
