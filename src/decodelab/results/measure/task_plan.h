// What an analysis is to work out. Making the plan refuses options that cannot be met, and `run`
// makes it before it decodes.
#pragma once

#include <algorithm>
#include <memory>
#include <optional>
#include <vector>

#include "decodelab/decoding/answers/answer_reader.h"
#include "decodelab/experiment/analysis_options.h"
#include "decodelab/experiment/cell.h"
#include "decodelab/results/measure/choice_marks.h"
#include "decodelab/results/metrics/metric_spec.h"

namespace decodelab {

// What a file of another engine's texts holds, in place of the settings that its cells lack.
struct TextFacts {
  Strings columns;                  // Those that hold a number, or true or false.
  std::vector<size_t> usual_sizes;  // [cell]: the median size of its sets.
  size_t largest_size = 0;
  bool knows_cuts = false;  // Whether it says which texts reached the token limit.
};

struct CellTask {
  Sampling sampling = Sampling::kIndependent;
  Subsets subsets = Subsets::kUnknown;
  size_t size = 0;  // Its `samples`.
  // Whether its samples say how likely the strategy was to draw them.
  bool has_probabilities = false;
  bool needs_answers = false;  // Whether its strategy read the answers while it decoded.
  // The same for cells that differ only in how they sample: in their strategy and its settings,
  // their size, or their repeats.
  size_t distribution = 0;
  // Whether each draw is exactly from that distribution or, if the strategy aims at a target, from
  // the target.
  bool is_exact = false;
  // Whether it has transforms, and they do nothing but rule tokens out.
  bool only_truncates = false;
  // The cell whose draws stand for its target, if its distance from that can be measured.
  std::optional<size_t> exact_cell{};
  std::optional<size_t> counterpart{};  // The same cell under the first of several models.
  bool forks = false;                   // If so, all of the above is about its trace.
  std::shared_ptr<const ChoiceMarker> choices{};  // Set if it scores choices.

  // The most sequences that one of its sets can have.
  [[nodiscard]] size_t largest_set() const { return choices ? choices->most_choices() : size; }
  // Whether its sets can hold one sequence twice. A set that was stopped may be of any kind.
  [[nodiscard]] bool can_repeat() const {
    return size > 1 && sampling != Sampling::kWithoutReplacement &&
           sampling != Sampling::kArrivals && sampling != Sampling::kRanked &&
           sampling != Sampling::kOpenings;
  }
};

struct TaskPlan {
  // A plan with no cells and no options, under which the metrics can be listed.
  TaskPlan() = default;
  // `texts` is null unless the sets are another engine's. `kept` are the columns of scores that the
  // sets come with. Warns of references that hold no answer.
  TaskPlan(const Design& design, std::span<const PromptInfo> prompts, const TextFacts* texts,
           const AnalysisOptions& options, const Registry& registry,
           std::span<const Metric> kept = {});

  // Whether samples are marked right or wrong, by their references or by `correct_by`.
  [[nodiscard]] bool has_marks() const { return has_references || !correct_by.empty(); }
  // Whether it is a sample's answer that makes it right.
  [[nodiscard]] bool marks_answers() const { return has_references && correct_by.empty(); }

  // Whether every cell scores choices, so that no answer is read from a text.
  [[nodiscard]] bool only_choices() const {
    return std::ranges::all_of(cells, [](const CellTask& cell) { return cell.choices != nullptr; });
  }

  // Null unless it is among `metrics`.
  [[nodiscard]] const MetricSpec* Find(std::string_view name) const;

  bool has_model = false;   // Whether samples have their own tokens, log-probabilities and costs.
  bool knows_cuts = false;  // Whether samples say if they reached the token limit.
  bool has_target = false;  // In some cell.
  bool compares = false;    // Whether some cell has compare_with.
  bool all_compare = false;
  bool has_budgets = false;  // In some cell.
  bool has_forks = false;
  bool has_judge = false;
  bool ngrams_are_words = false;
  bool has_references = false;
  bool has_short_references = false;   // Whether most have too few words for BLEU to mean anything.
  bool has_distances = false;          // Whether some cell has an exact_cell.
  std::optional<AnswerReader> reader;  // Empty if no answers are wanted.
  Settings answer_keys;                // Those of `reader`, with the type that `auto` stands for.
  bool chose_answer_type = false;      // Whether the references decided that type.
  bool may_have_indexes = false;       // Whether all references could be indexes of choices.
  bool cuts_lose_answers = false;      // Whether a reply that is cut short may have no answer.
  std::string correct_by;              // One of `columns`, or empty.
  std::vector<CellTask> cells;
  std::vector<size_t> ks;  // In increasing order; empty if there are neither answers nor marks.
  Events events;
  std::vector<SampleScorer> scorers;  // The registry's scorers that can read these samples.
  // The columns of numbers that each sample has: from the scorers, the judge and the file.
  std::vector<Metric> columns;
  std::vector<Selector> selectors;
  std::string select_by;
  std::string vote_weight;
  bool votes_by_confidence = false;  // If not, any `vote_weight` is read as `select_by` is.
  size_t until_lead = 0;
  Strings by;

  std::vector<MetricSpec> metrics;          // In the order of the tables.
  std::vector<MetricSpec> missing_metrics;  // Those that this analysis cannot have.
};

// A scorer's column, as TaskPlan::columns has it.
inline Metric MeanOfScorer(const SampleScorer& scorer) {
  return {.name = scorer.name, .summary = scorer.summary, .range = scorer.range};
}

// These two are in answer_plan.cc. The first sets the plan's reader, and the fields that go with
// it.
void PlanAnswers(const Design& design, std::span<const PromptInfo> prompts,
                 const TaskOptions& options, TaskPlan& plan);
// A sentence for the findings that says what makes a sample right. Needs a plan that has marks.
std::string DescribeMarking(const TaskPlan& plan);

}  // namespace decodelab
