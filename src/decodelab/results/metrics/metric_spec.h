// All that the analysis knows about a metric. Every metric is one of these, whether it is ours or a
// user's, and other code reads its traits and never tests its name. docs/metrics.md says how to add
// one.
//
// The field that gives a built-in metric's values decides which list it is declared in. The tables
// have the metrics in the order of these lists.
//
//   The value comes from       Field      List
//   the samples of one set     compute    SetMetrics, in metrics.cc
//   a set with its weights,    of_set or  AnswerMetrics or TargetMetrics, in
//     marks or search          at_each_k    measure/task_metrics.cc
//   all repeats of a prompt    of_prompt  TargetMetrics, from what measure/distances.cc works out
//   two models                 of_set     ModelMetrics, in measure/model_metrics.cc
//   a whole cell               of_cell    CorpusMetrics, in corpus.cc
//
// Only the name, the summary and that field are required. This would be the chance that a draw has
// no answer:
//
//   {.name = "unanswered_rate",
//    .summary = "The chance that one draw has no answer.",
//    .phrase = "share of texts with no answer",
//    .of_set = ChanceOfNoAnswer,
//    .missing = Unless(plan.reader.has_value(), "it needs references, or `answer`"),
//    .range = kZeroToOne,
//    .is_share = true,
//    .draws = Draws::kEachSample}
//
// Its function should average over samples with `set.weighted.Mean` or `set.ChanceOf`, since a
// plain mean is biased without replacement. A place in `shown` has it shown without `show`.
#pragma once

#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "decodelab/api/metric.h"
#include "decodelab/results/stats/estimators.h"

namespace decodelab {

class Corpus;
struct Distances;
struct MeasuredSet;

// How many draws stand behind a set's value. Tests of a difference allow for one more draw.
enum class Draws : uint8_t {
  kWholeSet,
  kEachSample,            // The value is a mean over the samples.
  kSubsetsOfK,            // It is a mean over the subsets of K samples.
  kSubsetsIfIndependent,  // As kSubsetsOfK for independent draws, and otherwise as kWholeSet.
};

// What decides a metric's true value. If that is the same in two cells, the findings leave out
// their comparison, since its result is known before any run.
enum class DecidedBy : uint8_t {
  kStrategy,
  kRepetition,    // The value is 0 for any strategy that cannot draw a sequence twice.
  kDistribution,  // All exact samplers of one distribution estimate the same value.
  kTarget,        // All strategies with one target estimate the same value.
};

// What is left undefined by a search that gave up at max_rows. Its samples are those that were
// cheap to find, so they do not stand for its target.
enum class OutOfRows : uint8_t { kVoidsPrompt, kVoidsCell, kVoidsNothing };

// The parts that a few metrics play in the findings, and in comparisons at equal cost.
// The value of a kChange is itself a difference between two models.
enum class Role : uint8_t { kNone, kAccuracy, kHits, kCostInRows, kCostInTokens, kChange };

// The groups of metrics that are shown unless `show` names others, in their order.
enum class ShownAs : uint8_t {
  kNotShown,
  kDivergence,  // From the model of compare_with. If all cells have one, it replaces kDiversity.
  kLead,
  kAnswers,
  kDiversity,  // The first few of these are shown, and only if no metric of answers has a value.
  kScore,
  kTarget,
  kCause,  // It says why samples are wrong, and so follows the accuracy, whatever `show` names.
};

struct ShownPlace {
  ShownAs group = ShownAs::kNotShown;
  int rank = 0;  // Within the group.
  bool only_if_above_zero = false;
  std::string only_in_place_of{};  // It is shown only if some cell has it, and lacks that metric.
};

struct MetricSpec {
  std::string name;
  std::string summary{};  // For `list metrics`.
  std::string phrase{};   // For the report's sentences and axes. The default is made from the name.
  std::string heading{};  // For a column of the report. The default is the phrase.
  bool takes_article = true;  // Whether a sentence puts "the" before the phrase.

  // One of these five gives the values. NaN, or an empty result, stands for what is undefined.
  // This one sees what a user's metric sees: the samples that did not fail.
  std::function<std::optional<double>(const SampleSet&)> compute{};
  std::function<double(const MeasuredSet&)> of_set{};
  // This one declares a family, which has a member for each K of the plan, and gets the index of
  // that K. Each member's name and words have its number in place of "K".
  std::function<double(const MeasuredSet&, size_t)> at_each_k{};
  std::function<double(const Distances&)> of_prompt{};  // Of all its repeats together.
  std::function<std::optional<double>(const Corpus&)> of_cell{};

  // For a mean of numbers that have no limit: those numbers, so that tests can allow for skew.
  std::function<std::vector<double>(const MeasuredSet&)> of_samples{};
  // For a rate, such as one per token: the set's denominator. Each mean is then a ratio of totals.
  std::function<double(const MeasuredSet&)> denominator{};

  // Why this analysis cannot have the metric, in words for a user. It is empty if it can.
  std::string missing{};
  bool needs_probabilities = false;  // If so, it is undefined for the samplers of a target.
  bool takes_empty_sets = false;     // Whether `compute` is called on a set with no samples.
  bool only_with_failures = false;   // The tables have it only if some set is empty or can fail.
  OutOfRows out_of_rows = OutOfRows::kVoidsPrompt;

  Range range{};  // Intervals are clipped to it.
  // If one set's value is infinite, so are the means over it. They have no intervals or tests.
  bool may_be_infinite = false;
  bool log_scale = false;  // Its values are logarithms, which are averaged and then raised.
  // Whether it counts how often something is true. docs/statistics.md has the methods for shares.
  // A probability that may be tiny by nature, such as mass_covered, is no share.
  bool is_share = false;
  bool may_be_share = false;     // Set for a user's metric, whose values decide `is_share`.
  bool depends_on_size = false;  // Whether more samples alone would move it.
  Draws draws = Draws::kWholeSet;
  DecidedBy decided_by = DecidedBy::kStrategy;

  // The rows of efficiency.csv that are about it. A metric that has some also gets worth_NAME.
  std::string quantity{};
  // If those rows come from the metric's own values: how a set without replacement estimates it.
  std::optional<Estimator> distinct_estimator{};

  Role role = Role::kNone;
  ShownPlace shown{};
  std::string note{};        // The findings add this sentence whenever the metric is shown.
  std::string misleading{};  // Why it would mislead in this analysis. It is empty if it would not.

  // catalog.cc fills in the rest.
  std::string family{};    // For a family and its members: the family's name.
  size_t k = 0;            // For a member of a family.
  std::string worth_of{};  // For a worth: its `quantity`.

  [[nodiscard]] bool is_family() const { return at_each_k != nullptr; }
  // Whether it has a value for each prompt, on which two cells can be paired.
  [[nodiscard]] bool is_paired() const { return compute || of_set || of_prompt; }
};

constexpr Range kZeroToOne{0, 1};

// For MetricSpec::missing.
inline std::string Unless(bool is_met, const std::string& reason) { return is_met ? "" : reason; }
inline std::string NeedsModel(bool has_model) {
  return Unless(has_model, "these texts have no tokens, probabilities or costs");
}

}  // namespace decodelab
