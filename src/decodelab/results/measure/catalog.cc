#include "decodelab/results/measure/catalog.h"

#include <algorithm>

#include "decodelab/api/pattern.h"
#include "decodelab/base/errors.h"
#include "decodelab/base/strings.h"
#include "decodelab/results/metrics/metrics.h"

namespace decodelab {
namespace {

using Specs = std::vector<MetricSpec>;

// Whoever adds a scorer or a judge wants to see it, but the terminal has room for only a few.
constexpr size_t kMostColumnsShown = 4;

MetricSpec WithWords(MetricSpec metric) {
  if (metric.phrase.empty()) metric.phrase = ReplaceAll(metric.name, "_", " ");
  if (metric.heading.empty()) metric.heading = metric.phrase;
  return metric;
}

MetricSpec MemberOf(const MetricSpec& family, size_t index, size_t k) {
  static const Pattern kLoneK(R"((?<!\pL)K(?!\pL))", "metric");  // Not the K of KL.
  MetricSpec member = WithWords(family);
  for (std::string* text : {&member.name, &member.phrase, &member.heading, &member.quantity}) {
    while (const auto found = kLoneK.Find(*text)) text->replace(found->begin, 1, std::to_string(k));
  }
  if (k == 1) {
    member.phrase = ReplaceAll(member.phrase, "samples", "sample");
    member.heading = ReplaceAll(member.heading, "samples", "sample");
  }
  member.summary += fmt::format(" Here K is {}.", k);
  member.of_set = [at = family.at_each_k, index](const MeasuredSet& set) { return at(set, index); };
  member.at_each_k = nullptr;
  member.shown = {};  // The family is shown, at whichever K suits a cell.
  member.k = k;
  return member;
}

// Each family is followed by its members.
Specs TaskMetricsAtEachK(const TaskPlan& plan) {
  Specs metrics;
  for (MetricSpec& metric : TaskMetrics(plan)) {
    if (metric.is_family()) metric.family = metric.name;
    if (metric.is_family() && metric.missing.empty() && plan.ks.empty()) metric.missing = kAddK;
    metrics.push_back(metric);
    for (size_t i = 0; metric.is_family() && i < plan.ks.size(); ++i) {
      metrics.push_back(MemberOf(metric, i, plan.ks[i]));
    }
  }
  return metrics;
}

MetricSpec WorthOf(const MetricSpec& metric) {
  const std::string heading = WithWords(metric).heading;
  return {.name = "worth_" + metric.name,
          .summary = fmt::format("How many independent draws a sample is worth, to estimate {}; "
                                 "only if `show` names it.",
                                 metric.name),
          .phrase = "worth of a sample for " + heading,
          .heading = "worth for " + heading,
          .missing = metric.missing,
          .range = {0},
          .worth_of = metric.quantity};
}

Specs AllWorths(const TaskPlan& plan) {
  Specs worths{WorthOf({.name = "entropy", .quantity = "entropy"})};
  for (const Specs& metrics : {SetMetrics(plan), TaskMetricsAtEachK(plan)}) {
    for (const MetricSpec& metric : metrics) {
      if (!metric.quantity.empty() && !metric.is_family()) worths.push_back(WorthOf(metric));
    }
  }
  return worths;
}

Specs MetricsOfRegistry(const Registry& registry, const TaskPlan& plan) {
  const Specs builtin = SetMetrics(plan);
  Specs metrics;
  for (const Metric& metric : registry.metrics()) {
    if (IsBuiltin(metric)) {
      metrics.push_back(*std::ranges::find(builtin, metric.name, &MetricSpec::name));
      continue;
    }
    metrics.push_back({.name = metric.name,
                       .summary = metric.summary,
                       .compute = metric.compute,
                       .missing = NeedsModel(plan.has_model || !metric.needs_model),
                       .range = metric.range,
                       .may_be_share = true,
                       .depends_on_size = metric.depends_on_size});
  }
  return metrics;
}

void AddScorers(const Registry& registry, Specs& metrics) {
  for (const SampleScorer& scorer : registry.scorers()) {
    metrics.push_back(MeanOfColumn(MeanOfScorer(scorer)));
  }
}

void AddColumns(const TaskPlan& plan, Specs& metrics) {
  for (size_t i = 0; i < plan.columns.size(); ++i) {
    const Metric& column = plan.columns[i];
    const bool is_judge = plan.has_judge && column.name == MeanOfJudge().name;
    MetricSpec mean = is_judge ? MeanOfJudge() : MeanOfColumn(column);
    // The mean of the column that marks the samples is shown as the accuracy.
    if (i < kMostColumnsShown && column.name != plan.correct_by) mean.shown = {ShownAs::kScore};

    // Another engine's file may give a figure that we cannot compute, such as model_logprob.
    const auto same = std::ranges::find(metrics, column.name, &MetricSpec::name);
    if (same != metrics.end()) {
      // If we can compute it, ours keeps the name, and the column gets file_ before its own.
      if (same->missing.empty()) continue;
      mean.phrase = same->phrase;
      mean.heading = same->heading;
      mean.may_be_share = same->may_be_share;
    }
    metrics.push_back(mean);
  }
}

// Leaves out each one whose name a user has taken.
void AddBuiltin(const Specs& builtin, const Registry& registry, Specs& metrics) {
  for (const MetricSpec& metric : builtin) {
    const bool is_taken =
        std::ranges::count(metrics, metric.name, &MetricSpec::name) > 0 ||
        std::ranges::count(registry.scorers(), metric.name, &SampleScorer::name) > 0;
    if (!is_taken) metrics.push_back(metric);
  }
}

}  // namespace

Specs DeclareMetrics(const TaskPlan& plan, const Registry& registry) {
  Specs metrics = MetricsOfRegistry(registry, plan);
  AddColumns(plan, metrics);
  AddBuiltin(TaskMetricsAtEachK(plan), registry, metrics);
  AddBuiltin({FailureRate(plan)}, registry, metrics);
  AddBuiltin(AllWorths(plan), registry, metrics);
  AddBuiltin(CorpusMetrics(), registry, metrics);
  for (MetricSpec& metric : metrics) metric = WithWords(std::move(metric));
  return metrics;
}

Specs ListedMetrics(const Registry& registry) {
  Specs metrics = MetricsOfRegistry(registry, TaskPlan());
  AddBuiltin(CorpusMetrics(), registry, metrics);
  AddScorers(registry, metrics);
  AddBuiltin(TaskMetrics(TaskPlan()), registry, metrics);
  AddBuiltin({MeanOfJudge(), WorthOf({.name = "NAME"})}, registry, metrics);
  return metrics;
}

Specs MetricsOfProgram(const Registry& registry) {
  Specs metrics = MetricsOfRegistry(registry, TaskPlan());
  AddScorers(registry, metrics);
  AddBuiltin(CorpusMetrics(), registry, metrics);
  AddBuiltin({FailureRate(TaskPlan())}, registry, metrics);
  return metrics;
}

}  // namespace decodelab
