// Gathers the values of sets into those of prompts and cells, which intervals and comparisons need.
#pragma once

#include <map>
#include <optional>
#include <set>
#include <unordered_map>

#include "decodelab/results/measure/distances.h"
#include "decodelab/results/measure/measured_set.h"
#include "decodelab/results/measure/table_writer.h"
#include "decodelab/results/metrics/corpus.h"
#include "decodelab/results/stats/paired.h"

namespace decodelab {

// The seed is fixed, so that an interval or a p-value depends on its own values alone.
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
  std::vector<std::vector<double>> values;        // [metric][unit]; NaN where undefined.
  std::vector<std::vector<double>> denominators;  // The same, for the metrics that have them.
  std::vector<Skew> skews;  // [metric]: of the draws within prompts, if it has `of_samples`.
  std::map<std::string, double> of_cell;  // By name, for the metrics of a whole cell.
  // By quantity and estimator, without the bounds. They are kept only if some cell has repeats.
  std::map<std::pair<std::string, Estimator>, std::vector<PromptEstimate>> estimates;
  size_t sets = 0;
  // A set counts in at most one of these three.
  size_t sets_out_of_rows = 0;
  size_t empty_sets = 0;
  size_t short_sets = 0;  // They have fewer sequences than were asked for, since no more exist.
  SearchOutcome first_out_of_rows{};
  size_t sequences = 0;
  size_t failed_sequences = 0;
  size_t texts_read = 0;  // How many were searched for an answer.
  size_t texts_without_answer = 0;
  // These are sums of the fields of Marks that have the same names.
  size_t sentences_with_reference = 0;
  size_t without_truth = 0;
  size_t endings = 0;
  size_t cut_endings = 0;

  [[nodiscard]] size_t prompts() const { return prompt_hashes.size(); }
  [[nodiscard]] bool over_repeats() const { return prompts() == 1; }
  [[nodiscard]] size_t units() const {
    return over_repeats() ? first_prompt_repeats.size() : prompts();
  }
};

struct Measured {
  std::vector<MetricSpec> metrics;  // Those of the plan that have a value for each prompt.
  std::vector<CellValues> cells;
};

// What was measured in one set.
struct SetValues {
  std::vector<double> metrics;
  std::vector<double> denominators;             // [metric]; 1 unless it is a rate.
  std::vector<std::vector<double>> of_samples;  // [metric][sample]
  std::vector<Estimate> estimates;
  AnswerDistribution distribution;
  std::vector<Selection> selections;
  std::vector<double> weights;
};

// The tables that have rows for each prompt.
struct PromptTables {
  TableWriter values;
  TableWriter estimates;
};

class Accumulator {
 public:
  // `tables` is null if it is to write none.
  Accumulator(const Design& design, const TaskPlan& plan, PromptTables* tables);

  // Those that SetValues has an entry for.
  [[nodiscard]] const std::vector<MetricSpec>& metrics() const { return measured_.metrics; }
  // Sets come by cell, then prompt, then repeat.
  void Add(const SavedSet& set, const SetValues& values);
  Measured Finish();

 private:
  struct RunningEstimate {
    std::string quantity;
    Estimator estimator;
    PromptEstimate total;
  };
  // The prompt whose repeats are coming in.
  struct RunningPrompt {
    std::string id;
    uint64_t hash = 0;
    std::vector<Moments> metrics{};  // Of each value times its denominator.
    std::vector<Moments> denominators{};
    std::vector<Skew> skews{};  // [metric]
    std::set<size_t> infinite_metrics{};
    std::vector<RunningEstimate> estimates{};
    bool has_samples = false;
    bool ran_out_of_rows = false;
  };
  // What kind of values a metric has had so far, which decides whether a user's is a share.
  struct SeenValues {
    bool only_zero_or_one = true;
    bool from_zero_to_one = true;

    void Add(double value);
  };

  void AccumulateMetrics(const SetValues& values);
  void AccumulateSamples(const SavedSet& set);
  void AccumulateEstimates(const SavedSet& set, const std::vector<Estimate>& estimates);
  void StartPrompt(const SavedSet& set, const SetValues& values);
  void EndPrompt();
  void EndCell();
  void KeepSpreadOfGains();
  void WriteValue(size_t cell, const std::string& prompt_id, const MetricSpec& metric,
                  double value);
  void AddDistances();
  void AddFailures(size_t m);

  const TaskPlan& plan_;
  PromptTables* tables_;
  bool has_repeats_;  // In some cell.
  Measured measured_;
  std::vector<SeenValues> seen_;  // [metric]
  DistanceMeter distances_;
  std::unordered_map<uint64_t, std::string> prompt_ids_;  // By hash.

  // The cell whose sets are coming in.
  size_t cell_ = 0;
  Corpus corpus_;
  std::vector<std::vector<double>> first_prompt_values_;  // [metric][repeat]
  std::vector<std::vector<double>> first_prompt_denominators_;
  std::optional<RunningPrompt> prompt_;
};

}  // namespace decodelab
