// What an analysis is to work out about answers. Options that cannot be met are refused in making
// it, which `run` does before it decodes.
#pragma once

#include <optional>
#include <set>
#include <vector>

#include "decodelab/decoding/answers/answer_reader.h"
#include "decodelab/experiment/analysis_options.h"
#include "decodelab/experiment/cell.h"
#include "decodelab/results/stats/weighted_set.h"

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
  Strings stops{};
  // Whether its samples say how likely the strategy was to draw them.
  bool has_probabilities = false;
  bool needs_answers = false;  // Whether its strategy read the answers while it decoded.
  // The same for cells that differ only in how they sample: in their strategy and its settings,
  // their size, or their repeats.
  size_t distribution = 0;
  // Whether each draw is exactly from that distribution, or from its target if it aims at that.
  bool is_exact = false;
  // Whether some transform is on, and all that are do nothing but rule tokens out.
  bool only_truncates = false;
  // The cell whose draws stand for its target, if its distance from that can be measured.
  std::optional<size_t> exact_cell{};
};

struct TaskPlan {
  // `texts` is null unless the sets are another engine's. `kept` are the columns of scores that the
  // sets come with. Warns of references that hold no answer.
  TaskPlan(const Design& design, std::span<const PromptInfo> prompts, const TextFacts* texts,
           const AnalysisOptions& options, const Registry& registry,
           std::span<const Metric> kept = {});

  // Whether samples are marked right or wrong, by their references or by `correct_by`.
  [[nodiscard]] bool has_marks() const { return has_references || !correct_by.empty(); }
  // Whether it is a sample's answer that makes it right.
  [[nodiscard]] bool marks_answers() const { return has_references && correct_by.empty(); }

  bool has_model;   // Whether samples have their own tokens, log-probabilities and costs.
  bool has_target;  // In some cell.
  bool has_references = false;
  bool has_short_references = false;   // Whether most have too few words for BLEU to mean anything.
  bool has_distances = false;          // Whether some cell has an exact_cell.
  std::optional<AnswerReader> reader;  // Empty if no answers are wanted.
  Settings answer_keys;                // Those of `reader`, with the type that `auto` stands for.
  bool chose_answer_type = false;      // Whether the references decided that type.
  bool may_have_indexes = false;       // Whether they could all be the indexes of choices.
  bool cuts_lose_answers = false;      // Whether, in some cell, a cut reply may have none.
  std::string correct_by;              // One of `columns`, or empty.
  std::vector<CellTask> cells;
  std::vector<size_t> ks;  // In increasing order; empty if there are neither answers nor marks.
  Strings events;
  std::vector<Metric> set_metrics;    // Those of the registry that apply.
  std::vector<SampleScorer> scorers;  // Likewise.
  // Those of the scorers, the judge and the file, as the metrics that their means are.
  std::vector<Metric> columns;
  // The names of those metrics and columns that are not ours. They mean nothing to us.
  std::set<std::string> users_metrics;
  std::vector<Selector> selectors;
  std::string select_by;
};

// The metric that is the mean of a scorer's values. It has no `compute`.
inline Metric MeanOfScorer(const SampleScorer& scorer) {
  return {.name = scorer.name, .summary = scorer.summary, .range = scorer.range};
}

}  // namespace decodelab
