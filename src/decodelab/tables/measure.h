// Measures sets as they stream past: writes the tables that are by prompt, and keeps the values
// that intervals and comparisons need.
#pragma once

#include <map>
#include <optional>
#include <unordered_map>

#include "decodelab/experiment/experiment.h"
#include "decodelab/metrics/metrics.h"
#include "decodelab/stats/estimators.h"
#include "decodelab/stats/inference.h"
#include "decodelab/store/saved_set.h"
#include "decodelab/tables/table_writer.h"

namespace decodelab {

// A cell's metrics on each of its units: its prompts or, if it has only one, its repeats.
struct CellValues {
  std::vector<int64_t> units;                // Equal across cells for the same prompt or repeat.
  std::vector<std::vector<double>> values;   // [metric][unit]; NaN where undefined.
  std::vector<std::optional<double>> whole;  // As CellMetrics().
  size_t prompts = 0;
  size_t short_sets = 0;  // With fewer sequences than were asked for.
};

struct Measured {
  std::vector<Metric> metrics;
  std::vector<CellValues> cells;
};

class Measurer {
 public:
  Measurer(const fs::path& folder, const Design& design, std::vector<Metric> metrics,
           const AnalysisOptions& options, int threads);

  // Sets come by cell, then prompt, then repeat.
  void Add(std::span<const SavedSet> sets);
  Measured Finish();

 private:
  struct SetValues {
    std::vector<double> metrics;
    std::vector<Estimate> estimates;
  };
  [[nodiscard]] SetValues Measure(const SavedSet& set) const;
  void Accumulate(const SavedSet& set, const SetValues& values);
  void EndPrompt();
  void EndCell();

  const Design& design_;
  bool words_;
  Events events_;
  int threads_;
  Measured measured_;
  TableWriter per_prompt_;
  TableWriter estimates_;
  std::optional<TableWriter> per_repeat_;
  std::unordered_map<std::string, int64_t> prompt_numbers_;

  // Of the cell and prompt under way.
  size_t cell_ = 0;
  std::optional<std::string> prompt_;
  Corpus corpus_;
  CellValues by_repeat_;
  std::vector<Moments> metric_moments_;
  std::vector<std::pair<std::string, Moments>> estimate_moments_;
};

}  // namespace decodelab
