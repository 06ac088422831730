// Measures sets as they stream past: writes the tables that are by prompt, and keeps the values
// that intervals and comparisons need.
#pragma once

#include <map>
#include <optional>
#include <unordered_map>

#include "decodelab/experiment/analysis_options.h"
#include "decodelab/results/measure/table_writer.h"
#include "decodelab/results/measure/task_metrics.h"
#include "decodelab/results/measure/task_tables.h"
#include "decodelab/results/metrics/corpus.h"
#include "decodelab/results/metrics/metrics.h"
#include "decodelab/results/stats/estimators.h"
#include "decodelab/results/stats/paired.h"
#include "decodelab/results/store/saved_set.h"

namespace decodelab {

// Fixed, so that an interval or a p-value depends on its own values alone.
constexpr uint64_t kResamplingSeed = 0;

// What one estimator gave for one quantity of one prompt, over the repeats.
struct PromptEstimate {
  uint64_t prompt_hash = 0;
  Moments moments{};
  bool exact = true;  // Whether every repeat gave the true value.
};

// What was measured in a cell. Its units are its prompts or, if it has only one, its repeats.
struct CellValues {
  std::vector<uint64_t> prompt_hashes;
  std::vector<size_t> first_prompt_repeats;
  std::vector<std::vector<double>> values;  // [metric][unit]; NaN where undefined.
  // [metric]: of the draws within prompts, where ValuesOfSamples has them.
  std::vector<Skew> skews;
  std::vector<std::optional<double>> corpus_values;  // As CellMetrics().
  // By quantity and estimator, but for the bounds. Kept only if some cell has several repeats.
  std::map<std::pair<std::string, Estimator>, std::vector<PromptEstimate>> estimates;
  size_t sets = 0;
  size_t short_sets = 0;  // With some sequences, but fewer than were asked for, as no more exist.
  size_t empty_sets = 0;  // Neither this nor short_sets counts those that ran out of rows.
  size_t sets_out_of_rows = 0;
  SearchOutcome first_out_of_rows{};
  size_t sequences = 0;
  size_t failed_sequences = 0;
  size_t texts_read = 0;  // For an answer.
  size_t texts_without_answer = 0;
  size_t sentences_with_reference = 0;  // This and the next are as in Marks.
  size_t without_truth = 0;

  [[nodiscard]] size_t prompts() const { return prompt_hashes.size(); }
  [[nodiscard]] bool over_repeats() const { return prompts() == 1; }
  [[nodiscard]] size_t units() const {
    return over_repeats() ? first_prompt_repeats.size() : prompts();
  }
};

struct Measured {
  // The plan's set metrics, then the task's and, if anything can fail, FailureRate().
  std::vector<Metric> metrics;
  std::vector<CellValues> cells;
};

class Measurer {
 public:
  Measurer(const fs::path& folder, const Design& design, const TaskPlan& plan,
           const AnalysisOptions& options, int threads);

  // Sets come with their marks: by cell, then prompt, then repeat.
  void Add(std::span<const SavedSet> sets);
  Measured Finish();

 private:
  struct SetValues {
    std::vector<double> metrics;                  // One for each metric, and then the failure rate.
    std::vector<std::vector<double>> of_samples;  // [metric][sample], as ValuesOfSamples.
    std::vector<Estimate> estimates;
    TaskResult task;
    std::vector<double> weights;
  };
  struct RunningEstimate {
    std::string quantity;
    Estimator estimator;
    PromptEstimate total;
  };
  // The prompt whose repeats are coming in.
  struct RunningPrompt {
    std::string id;
    uint64_t hash = 0;
    std::vector<Moments> metrics{};  // As SetValues::metrics.
    std::vector<Skew> skews{};       // Likewise.
    std::vector<RunningEstimate> estimates{};
    bool has_samples = false;
    bool ran_out_of_rows = false;
  };
  // What all the values of a metric have been.
  struct SeenValues {
    bool only_zero_or_one = true;
    bool from_zero_to_one = true;

    void Add(double value);
  };

  [[nodiscard]] SetValues Measure(const SavedSet& set) const;
  void Accumulate(const SavedSet& set, const SetValues& values);
  void AccumulateMetrics(const SetValues& values);
  void AccumulateSamples(const SavedSet& set);
  void AccumulateEstimates(const SavedSet& set, const std::vector<Estimate>& estimates);
  void StartPrompt(const SavedSet& set, const SetValues& values);
  void EndPrompt();
  void EndCell();
  void KeepSpreadOfGains();
  void AddDistances();
  void AddFailureRate();
  void FindUsersShares();

  const Design& design_;
  const TaskPlan& plan_;
  std::vector<TaskMetric> task_metrics_;
  // Indices of the metrics that a set which ran out of rows leaves undefined: for its prompt, and
  // for its whole cell.
  std::vector<size_t> need_whole_sets_;
  std::vector<size_t> need_every_set_;
  std::vector<SeenValues> seen_;  // As SetValues::metrics.
  bool words_;
  int threads_;
  Events events_;
  std::vector<std::vector<Estimator>> estimators_;  // [cell]
  Measured measured_;
  TableWriter per_prompt_;
  TableWriter estimates_;
  TaskTables task_tables_;
  DistanceMeter distances_;
  std::optional<TableWriter> per_repeat_;                 // Only if some cell has several repeats.
  std::unordered_map<uint64_t, std::string> prompt_ids_;  // By hash.

  // The cell whose sets are coming in.
  size_t cell_ = 0;
  Corpus corpus_;
  std::vector<std::vector<double>> first_prompt_values_;  // [metric][repeat]
  std::optional<RunningPrompt> prompt_;
};

}  // namespace decodelab
