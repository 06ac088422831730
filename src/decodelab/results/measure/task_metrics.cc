// The built-in metrics that need more than a set's samples: its marks, its weights or its target.
// docs/answers.md and docs/targets.md define each.
#include <fmt/format.h>

#include <algorithm>
#include <map>

#include "decodelab/results/measure/catalog.h"
#include "decodelab/results/measure/distances.h"
#include "decodelab/results/measure/measured_set.h"
#include "decodelab/results/measure/normalizer.h"

namespace decodelab {
namespace {

std::string NeedsMarks(const TaskPlan& plan) {
  return Unless(plan.has_marks(), "it needs references, or correct_by");
}

std::string NeedsTarget(const TaskPlan& plan) {
  return Unless(plan.has_target, "it needs a constraint or a power");
}

auto AtEachK(double ResultAtK::* part) {
  return [part](const MeasuredSet& set, size_t index) { return set.at[index].*part; };
}

double Accuracy(const MeasuredSet& set) {
  return set.saved.marks.can_be_right ? set.ChanceOf(set.saved.marks.correct) : NAN;
}

double Certified(const MeasuredSet& set) {
  const std::optional<bool> certified = set.distribution.certified;
  if (!certified) return NAN;
  return *certified ? 1 : 0;
}

double Normalizer(const MeasuredSet& set) {
  return std::exp(LogNormalizer(set.saved.result, set.weighted, set.estimators));
}

double ShareThatFailed(const MeasuredSet& set) {
  const SetResult& result = set.saved.result;
  if (result.samples.empty() || result.outcome.out_of_rows) return 1;
  const size_t failed = result.samples.size() - set.view.samples.size();
  return static_cast<double>(failed) / static_cast<double>(result.samples.size());
}

std::vector<MetricSpec> AnswerMetrics(const TaskPlan& plan) {
  const bool reads_mathematics = plan.reader && plan.reader->type() == AnswerType::kMath;
  const bool stops_when_certain =
      plan.has_marks() && std::ranges::any_of(plan.cells, &CellTask::needs_answers);
  // The accuracy says it all where every cell has one trace, or one choice.
  const auto has_one_answer = [](const CellTask& cell) { return cell.forks || cell.choices; };
  const ShownAs at_k =
      std::ranges::all_of(plan.cells, has_one_answer) ? ShownAs::kNotShown : ShownAs::kAnswers;
  const bool costs_are_tokens = plan.until_lead > 0;  // To stand beside adaptive_tokens.
  return {{.name = "accuracy",
           .summary = "The chance that one draw is right.",
           .of_set = Accuracy,
           .missing = NeedsMarks(plan),
           .range = kZeroToOne,
           .is_share = true,
           .draws = Draws::kEachSample,
           .decided_by = DecidedBy::kDistribution,
           .quantity = "accuracy",
           .distinct_estimator = Estimator::kUnorderedSet,
           .role = Role::kAccuracy,
           .shown = {ShownAs::kAnswers, 1}},
          {.name = "pass_at_K",
           .summary = "The chance that K independent draws hold a right answer.",
           .phrase = "pass@K",
           .takes_article = false,
           .at_each_k = AtEachK(&ResultAtK::pass),
           .missing = NeedsMarks(plan),
           .range = kZeroToOne,
           .is_share = true,
           .draws = Draws::kSubsetsOfK,
           .quantity = "pass_at_K",
           .distinct_estimator = Estimator::kInOrder},
          {.name = "vote_at_K",
           .summary = "The chance that the commonest answer of K independent draws is right.",
           .phrase = "accuracy of a vote of K",
           .heading = "vote of K is right",
           .at_each_k = AtEachK(&ResultAtK::vote),
           .missing = plan.correct_by.empty() ? NeedsMarks(plan)
                                              : "correct_by gives none; use select: vote",
           .range = kZeroToOne,
           .is_share = true,
           .draws = Draws::kSubsetsOfK,
           .decided_by = DecidedBy::kDistribution,
           .shown = {ShownAs::kAnswers, 3}},
          {.name = "hit_at_K",
           .summary = "Whether K sequences from this strategy hold a right answer.",
           .phrase = "chance of a right answer among K",
           .heading = "any of K is right",
           .at_each_k = AtEachK(&ResultAtK::hit),
           .missing = NeedsMarks(plan),
           .range = kZeroToOne,
           .is_share = true,
           .draws = Draws::kSubsetsIfIndependent,
           .role = Role::kHits,
           .shown = {at_k, 2}},
          {.name = "rows_at_K",
           .summary = "The model rows that K sequences from this strategy cost.",
           .phrase = "cost of K samples in model rows",
           .heading = "model rows for K samples",
           .at_each_k = AtEachK(&ResultAtK::rows),
           .missing = NeedsModel(plan.has_model),
           .range = {0},
           .role = Role::kCostInRows,
           .shown = {costs_are_tokens ? ShownAs::kNotShown : at_k, 4}},
          {.name = "tokens_at_K",
           .summary = "The tokens that K sequences cost an engine that shares no prefix.",
           .phrase = "cost of K samples in tokens",
           .heading = "tokens for K samples",
           .at_each_k = AtEachK(&ResultAtK::tokens),
           .missing = NeedsModel(plan.has_model),
           .range = {0},
           .role = Role::kCostInTokens,
           .shown = {costs_are_tokens ? at_k : ShownAs::kNotShown, 4}},
          {.name = "unjudged_rate",
           .summary = "The chance that math-verify cannot judge one draw's answer in time.",
           .phrase = "share of answers that could not be judged",
           .heading = "not judged",
           .of_set = [](const MeasuredSet& set) { return set.ChanceOf(set.saved.marks.unjudged); },
           .missing = Unless(reads_mathematics, "it needs answer_type: math"),
           .range = kZeroToOne,
           .is_share = true,
           .draws = Draws::kEachSample,
           .shown = {.group = ShownAs::kCause, .rank = 1, .only_if_above_zero = true}},
          {.name = "certified",
           .summary = "Whether the likeliest answer is known for certain.",
           .phrase = "share of votes that are certified",
           .heading = "certified",
           .of_set = Certified,
           .missing = plan.reader ? NeedsModel(plan.has_model) : "it needs references, or `answer`",
           .range = kZeroToOne,
           .is_share = true,
           .depends_on_size = true,
           .shown = {stops_when_certain ? ShownAs::kAnswers : ShownAs::kNotShown, 6}}};
}

MetricSpec SelectorAccuracy(const std::string& selector, size_t index, const std::string& missing) {
  struct Wording {
    std::string phrase;
    std::string heading;
  };
  std::map<std::string, Wording> words{
      {"vote", {"accuracy of the vote", "vote is right"}},
      {"likeliest", {"accuracy of the likeliest sample", "likeliest is right"}},
      {"mbr", {"accuracy of the MBR choice", "MBR is right"}},
      {"best", {"accuracy of the best-scored sample", "best-scored is right"}}};
  return {.name = selector + "_accuracy",
          .summary = fmt::format("Whether the choice of the selector {} is right.", selector),
          .phrase = words[selector].phrase,
          .heading = words[selector].heading,
          .of_set = [index](const MeasuredSet& set) { return set.selections[index].correct; },
          .missing = missing,
          .range = kZeroToOne,
          .is_share = true,
          .shown = {ShownAs::kAnswers, 5}};
}

MetricSpec EventChance(const std::string& name, const Pattern& event, const std::string& missing) {
  const auto chance = [event](const MeasuredSet& set) {
    std::vector<double> found;
    for (const Sample& sample : set.saved.result.samples) {
      found.push_back(HasEvent(sample, event) ? 1 : 0);
    }
    return set.ChanceOf(found);
  };
  return {.name = "event_" + name,
          .summary = fmt::format("The chance that one draw matches the event {}.", name),
          .phrase = fmt::format("chance of the event “{}”", name),
          .heading = fmt::format("event “{}”", name),
          .of_set = chance,
          .missing = missing,
          .range = kZeroToOne,
          .is_share = true,
          .draws = Draws::kEachSample,
          .quantity = QuantityOfEvent(name)};
}

MetricSpec NormalizerBound(std::string_view side, std::optional<double> SearchOutcome::* log_bound,
                           const TaskPlan& plan) {
  const auto bound = [log_bound](const MeasuredSet& set) {
    return std::exp((set.saved.result.outcome.*log_bound).value_or(NAN));
  };
  return {.name = fmt::format("{}_{}_bound", kNormalizer, side),
          .summary = fmt::format("A search's certain {} bound on the normalizer.", side),
          .phrase = fmt::format("{} bound on the normalizer", side),
          .of_set = bound,
          .missing = NeedsTarget(plan),
          .out_of_rows = OutOfRows::kVoidsNothing,
          .range = kZeroToOne,
          .shown = {.group = ShownAs::kTarget, .rank = 2, .only_in_place_of = kNormalizer}};
}

std::vector<MetricSpec> TargetMetrics(const TaskPlan& plan) {
  const std::string needs_exact_cell =
      Unless(plan.has_distances,
             "it needs a constraint or a power, repeats above 1, and a cell of strategy: astar");
  return {
      {.name = kNormalizer,
       .summary = "The target's total mass; with a constraint alone, its probability.",
       .of_set = Normalizer,
       .missing = NeedsTarget(plan),
       .out_of_rows = OutOfRows::kVoidsCell,
       .range = kZeroToOne,
       .decided_by = DecidedBy::kTarget,
       .shown = {ShownAs::kTarget, 1}},
      NormalizerBound("lower", &SearchOutcome::log_lower_bound, plan),
      NormalizerBound("upper", &SearchOutcome::log_upper_bound, plan),
      {.name = "text_distance",
       .summary = "The total variation from the target, over texts; noise makes it too low.",
       .phrase = "distance from the target over texts",
       .heading = "distance over texts",
       .of_prompt = [](const Distances& distances) { return distances.texts.held_out; },
       .missing = needs_exact_cell,
       .range = {-1, 1},
       .shown = {ShownAs::kLead}},
      {.name = "text_distance_upper",
       .summary = "The total variation from the target, over texts; noise makes it too high.",
       .phrase = "upper estimate of the distance over texts",
       .heading = "over texts, upper estimate",
       .of_prompt = [](const Distances& distances) { return distances.texts.plain; },
       .missing = needs_exact_cell,
       .range = kZeroToOne},
      {.name = "token_distance",
       .summary = "The total variation from the target, over sequences of tokens; noise makes it "
                  "too low.",
       .phrase = "distance from the target over tokens",
       .heading = "distance over tokens",
       .of_prompt = [](const Distances& distances) { return distances.tokens.held_out; },
       .missing = needs_exact_cell,
       .range = {-1, 1}},
      {.name = "token_distance_upper",
       .summary = "The total variation from the target, over sequences of tokens; noise makes it "
                  "too high.",
       .phrase = "upper estimate of the distance over tokens",
       .heading = "over tokens, upper estimate",
       .of_prompt = [](const Distances& distances) { return distances.tokens.plain; },
       .missing = needs_exact_cell,
       .range = kZeroToOne}};
}

}  // namespace

// A metric with NAME in its name is always missing. It stands for its kind in `list metrics`, and
// tells a user who asks for one of that kind how to get it.
std::vector<MetricSpec> TaskMetrics(const TaskPlan& plan) {
  std::vector<MetricSpec> metrics = AnswerMetrics(plan);
  for (size_t i = 0; i < plan.selectors.size(); ++i) {
    metrics.push_back(SelectorAccuracy(plan.selectors[i].name, i, NeedsMarks(plan)));
  }
  metrics.push_back(SelectorAccuracy(
      "NAME", 0, plan.has_marks() ? "add its selector to `select`" : NeedsMarks(plan)));
  for (const auto& [name, event] : plan.events) metrics.push_back(EventChance(name, event, ""));
  metrics.push_back(EventChance("NAME", Pattern("", ""), "add its event to `events`"));
  std::ranges::move(ReasoningMetrics(plan), std::back_inserter(metrics));
  std::ranges::move(TargetMetrics(plan), std::back_inserter(metrics));
  std::ranges::move(ModelMetrics(plan), std::back_inserter(metrics));
  return metrics;
}

MetricSpec FailureRate(const TaskPlan& plan) {
  return {
      .name = "failure_rate",
      .summary = "The share of sequences that failed; 1 for a set that is empty or out of rows.",
      .of_set = ShareThatFailed,
      .only_with_failures = true,
      .out_of_rows = OutOfRows::kVoidsNothing,
      .range = kZeroToOne,
      .is_share = true,
      .draws = Draws::kEachSample,
      .shown = {.group = plan.has_target ? ShownAs::kTarget : ShownAs::kNotShown,
                .rank = 3,
                .only_if_above_zero = true}};
}

MetricSpec MeanOfColumn(const Metric& column) {
  const auto scores = [name = column.name](const MeasuredSet& set) {
    return set.saved.marks.columns.at(name);
  };
  return {.name = column.name,
          .summary = column.summary,
          .of_set = [scores](const MeasuredSet& set) { return set.weighted.Mean(scores(set)); },
          .of_samples = scores,
          .range = column.range,
          .may_be_share = true,
          .draws = Draws::kEachSample};
}

MetricSpec MeanOfJudge() {
  MetricSpec mean = MeanOfColumn(MeanOfScorer(JudgeColumn()));
  mean.phrase = "log-probability under the judge";
  mean.may_be_share = false;
  return mean;
}

}  // namespace decodelab
