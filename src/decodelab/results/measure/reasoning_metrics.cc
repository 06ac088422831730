// The built-in metrics of thinking budgets, forks and better votes. docs/reasoning.md defines each.
#include "decodelab/results/measure/catalog.h"
#include "decodelab/results/measure/forks.h"
#include "decodelab/results/measure/measured_set.h"

namespace decodelab {
namespace {

double ChanceOfBeingForced(const MeasuredSet& set) {
  std::vector<double> forced;
  for (const Sample& sample : set.saved.result.samples) {
    forced.push_back(sample.forced_tokens ? 1 : 0);
  }
  return set.ChanceOf(forced);
}

double GainFromWeights(const MeasuredSet& set, size_t index) {
  return set.at[index].weighted_vote - set.at[index].vote;
}

MetricSpec AdaptiveMetric(double AdaptiveVote::* part, const TaskPlan& plan, MetricSpec metric) {
  metric.of_set = [part](const MeasuredSet& set) { return set.adaptive.*part; };
  if (plan.until_lead == 0) metric.missing = "it needs until_lead";
  metric.depends_on_size = true;
  metric.decided_by = DecidedBy::kDistribution;
  return metric;
}

MetricSpec ForkMetric(double (*of_set)(const SavedSet&), const TaskPlan& plan, MetricSpec metric) {
  metric.of_set = [of_set](const MeasuredSet& set) { return of_set(set.saved); };
  metric.missing = Unless(plan.has_forks, "it needs strategy: fork");
  metric.range = kZeroToOne;
  return metric;
}

}  // namespace

std::vector<MetricSpec> ReasoningMetrics(const TaskPlan& plan) {
  return {
      {.name = "weighted_vote_at_K",
       .summary =
           "The chance that the answer with the most vote_weight in K independent draws is right.",
       .phrase = "accuracy of a weighted vote of K",
       .heading = "weighted vote of K is right",
       .at_each_k = [](const MeasuredSet& set,
                       size_t index) { return set.at[index].weighted_vote; },
       .missing = Unless(!plan.vote_weight.empty(), "it needs vote_weight"),
       .range = kZeroToOne,
       .is_share = true,
       .draws = Draws::kSubsetsOfK,
       .decided_by = DecidedBy::kDistribution,
       .shown = {ShownAs::kAnswers, 3}},
      {.name = "weighted_gain_at_K",
       .summary = "weighted_vote_at_K minus vote_at_K.",
       .phrase = "gain from weighting a vote of K",
       .heading = "gain from weighting K votes",
       .at_each_k = GainFromWeights,
       .missing = Unless(!plan.vote_weight.empty(), "it needs vote_weight"),
       .range = {-1, 1},
       .draws = Draws::kSubsetsOfK,
       .decided_by = DecidedBy::kDistribution},
      AdaptiveMetric(
          &AdaptiveVote::accuracy, plan,
          {.name = "adaptive_accuracy",
           .summary = "The chance that a vote is right if it stops at a lead of until_lead.",
           .phrase = "accuracy of a vote that stops early",
           .heading = "early-stopped vote is right",
           .range = kZeroToOne,
           .is_share = true,
           .shown = {ShownAs::kAnswers, 7}}),
      AdaptiveMetric(&AdaptiveVote::gain, plan,
                     {.name = "adaptive_gain",
                      .summary = "adaptive_accuracy minus the accuracy of the whole set's vote.",
                      .phrase = "gain from stopping a vote early",
                      .heading = "gain from stopping early",
                      .range = {-1, 1}}),
      AdaptiveMetric(
          &AdaptiveVote::samples, plan,
          {.name = "adaptive_samples",
           .summary = "Mean samples that a vote takes if it stops at a lead of until_lead.",
           .phrase = "number of samples in a vote that stops early",
           .heading = "samples for the early-stopped vote",
           .range = {0},
           .shown = {plan.has_model ? ShownAs::kNotShown : ShownAs::kAnswers, 8}}),
      AdaptiveMetric(
          &AdaptiveVote::tokens, plan,
          {.name = "adaptive_tokens",
           .summary = "Mean tokens that a vote takes if it stops at a lead of until_lead.",
           .phrase = "cost in tokens of a vote that stops early",
           .heading = "tokens for the early-stopped vote",
           .missing = NeedsModel(plan.has_model),
           .range = {0},
           .shown = {ShownAs::kAnswers, 8}}),
      {.name = "forced_rate",
       .summary = "The chance that one draw's thought is ended by its thinking_budget.",
       .phrase = "share of thoughts that the budget ends",
       .heading = "ended by the budget",
       .of_set = ChanceOfBeingForced,
       .missing = Unless(plan.has_budgets, "it needs thinking_budget"),
       .range = kZeroToOne,
       .is_share = true,
       .draws = Draws::kEachSample,
       .decided_by = DecidedBy::kDistribution,
       .shown = {ShownAs::kScore}},
      ForkMetric(
          DecidedAt, plan,
          {.name = "decided_at",
           .summary = "The share of a trace after which most endings always give its answer.",
           .phrase = "share of a trace before its answer is decided",
           .heading = "share of trace until decided",
           .shown = {ShownAs::kLead, 3}}),
      ForkMetric(
          AgreementWithTrace, plan,
          {.name = "fork_agreement",
           .summary =
               "The share of endings that give their trace's answer, as a mean over its forks.",
           .phrase = "share of endings that agree with their trace",
           .heading = "endings that agree with the trace",
           .shown = {ShownAs::kLead, 4}})};
}

}  // namespace decodelab
