// What an analysis is to work out about answers. Options that cannot be met are refused in making
// it, which `run` does before it decodes.
#pragma once

#include <optional>
#include <vector>

#include "decodelab/answers/answer_reader.h"
#include "decodelab/experiment/analysis_options.h"
#include "decodelab/experiment/cell.h"
#include "decodelab/stats/weighted_set.h"

namespace decodelab {

// What a file of another engine's texts holds, in place of the settings that its cells lack.
struct TextFacts {
  Strings columns;                  // Those that are a number in every record.
  std::vector<size_t> usual_sizes;  // [cell]: the median size of its sets.
  size_t largest_size = 0;
};

struct CellTask {
  Sampling sampling = Sampling::kIndependent;
  Subsets subsets = Subsets::kUnknown;
  size_t size = 0;  // Its `samples`.
  Strings stops{};
  // Whether its samples say how likely the strategy was to draw them.
  bool has_probabilities = false;
  bool needs_answers = false;  // Whether its strategy read the answers while it decoded.
};

struct TaskPlan {
  // `texts` is null unless the sets are another engine's. Warns of references that hold no answer.
  TaskPlan(const Design& design, std::span<const PromptInfo> prompts, const TextFacts* texts,
           const AnalysisOptions& options, const Registry& registry);

  bool has_model;   // Whether samples have their own tokens, log-probabilities and costs.
  bool has_target;  // In some cell.
  bool has_references = false;
  std::optional<AnswerReader> reader;  // Empty if no answers are wanted.
  std::vector<CellTask> cells;
  std::vector<size_t> ks;  // In increasing order; empty if no answers are wanted.
  Strings events;
  std::vector<Metric> set_metrics;    // Those of the registry that apply.
  std::vector<SampleScorer> scorers;  // Likewise.
  // Those of the scorers, the judge and the file, as the metrics that their means are.
  std::vector<Metric> columns;
  std::vector<Selector> selectors;
  std::string select_by;
};

// The metric that is the mean of a scorer's values. It has no `compute`.
inline Metric MeanOfScorer(const SampleScorer& scorer) {
  return {.name = scorer.name, .summary = scorer.summary, .range = scorer.range};
}

// The answers that the references of a prompt accept, sorted.
Strings AcceptedAnswers(const AnswerReader& reader, std::span<const std::string> references);

}  // namespace decodelab
