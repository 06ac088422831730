// How far each cell's draws are from its target. The draws of an exact cell stand for the target.
#pragma once

#include <optional>
#include <span>
#include <unordered_map>
#include <vector>

#include "decodelab/results/measure/task_plan.h"
#include "decodelab/results/stats/total_variation.h"
#include "decodelab/results/store/saved_set.h"

namespace decodelab {

struct Distances {
  TotalVariation tokens;
  TotalVariation texts;
};

// It keeps a weight for each distinct sequence of the exact cells, and of the cells that come
// before them. To save memory, a prompt of a later cell is measured as soon as its sets have come.
class DistanceMeter {
 public:
  explicit DistanceMeter(const TaskPlan& plan)
      : plan_(plan), draws_(plan.cells.size()), measured_(plan.cells.size()) {}

  // Sets come by cell, and then by prompt.
  // `weights` are those of the set's WeightedSet. A cell that has no exact cell is passed over.
  void Add(const SavedSet& set, std::span<const double> weights);
  // Empty if either cell lacks the prompt, has one repeat of it, or ran out of rows on it.
  [[nodiscard]] std::optional<Distances> Measure(size_t cell, uint64_t prompt_hash) const;

 private:
  struct Outcomes {
    FoldedDistribution tokens;
    FoldedDistribution texts;
    bool ran_out_of_rows = false;
  };

  void EndPrompt(size_t cell, uint64_t prompt_hash);
  [[nodiscard]] const Outcomes* FindWhole(size_t cell, uint64_t prompt_hash) const;

  const TaskPlan& plan_;
  // These two are by cell, and then by the prompt's hash.
  std::vector<std::unordered_map<uint64_t, Outcomes>> draws_;
  std::vector<std::unordered_map<uint64_t, std::optional<Distances>>> measured_;
  std::optional<std::pair<size_t, uint64_t>> last_;  // The cell and the prompt of the last set.
};

}  // namespace decodelab
