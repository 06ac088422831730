// The built-in metrics that say how one model differs from another. docs/several-models.md defines
// each.
#include <algorithm>
#include <numeric>

#include "decodelab/results/measure/catalog.h"
#include "decodelab/results/measure/measured_set.h"

namespace decodelab {
namespace {

double SumOfRecord(const Sample& sample, const char* name) {
  const std::vector<double>& values = sample.token_records.at(name);
  return std::accumulate(values.begin(), values.end(), 0.0);
}

double SumOfKl(const Sample& sample) { return SumOfRecord(sample, "kl"); }

double CountTokens(const Sample& sample) { return static_cast<double>(sample.tokens.size()); }

// A draft is accepted with a chance of 1 less the total variation.
double ExpectedAcceptances(const Sample& sample) {
  return CountTokens(sample) - SumOfRecord(sample, "tv");
}

double CountAgreements(const Sample& sample) {
  double count = 0;
  for (size_t i = 0; i < sample.tokens.size(); ++i) {
    const TopLogprobs& own = sample.token_sampler_top.value()[i];
    const TopLogprobs& other = sample.token_other_top.value()[i];
    if (!own.empty() && !other.empty() && own[0].first == other[0].first) ++count;
  }
  return count;
}

using OfSample = double (*)(const Sample&);

std::vector<double> OfEachSample(OfSample of_sample, const MeasuredSet& set) {
  std::vector<double> values;
  for (const Sample& sample : set.saved.result.samples) values.push_back(of_sample(sample));
  return values;
}

std::vector<double> KlOfEachSample(const MeasuredSet& set) {
  return set.cell.draws_as_compared ? OfEachSample(SumOfKl, set) : std::vector<double>();
}

double Kl(const MeasuredSet& set) {
  return set.cell.draws_as_compared ? set.weighted.Mean(KlOfEachSample(set)) : NAN;
}

double MeanTokens(const MeasuredSet& set) {
  return set.weighted.Mean(OfEachSample(CountTokens, set));
}

MetricSpec DivergenceMetric(const TaskPlan& plan, MetricSpec metric) {
  metric.missing = Unless(plan.compares, "it needs compare_with");
  metric.draws = Draws::kEachSample;
  metric.decided_by = DecidedBy::kDistribution;
  metric.role = Role::kChange;
  return metric;
}

// Every position counts alike. A mean of each sequence's own rate would be another figure than a
// speculative sampler reaches, since where a sequence ends depends on its drafts.
MetricSpec RatePerToken(OfSample total, const TaskPlan& plan, MetricSpec metric) {
  metric.of_set = [total](const MeasuredSet& set) -> double {
    if (!set.cell.compares) return NAN;
    return set.weighted.Mean(OfEachSample(total, set)) / MeanTokens(set);
  };
  metric.denominator = MeanTokens;
  return DivergenceMetric(plan, std::move(metric));
}

MetricSpec ChangeMetric(std::vector<double> Marks::* values, const TaskPlan& plan,
                        MetricSpec metric) {
  metric.of_set = [values](const MeasuredSet& set) {
    const std::vector<double>& marks = set.saved.marks.*values;
    return marks.empty() ? NAN : set.weighted.Mean(marks);
  };
  const auto has_counterpart = [](const CellTask& cell) { return cell.counterpart.has_value(); };
  metric.missing = Unless(std::ranges::any_of(plan.cells, has_counterpart),
                          "it needs a sweep of model, precision or kv_precision");
  metric.draws = Draws::kEachSample;
  metric.role = Role::kChange;
  return metric;
}

}  // namespace

std::vector<MetricSpec> ModelMetrics(const TaskPlan& plan) {
  return {
      DivergenceMetric(
          plan, {.name = "kl",
                 .summary =
                     "KL divergence from the other of compare_with, over whole sequences, in nats.",
                 .phrase = "KL divergence of a whole text",
                 .heading = "KL of a text",
                 .of_set = Kl,
                 .of_samples = KlOfEachSample,
                 .range = {0},
                 .may_be_infinite = true,
                 .shown = {ShownAs::kDivergence, 2}}),
      RatePerToken(
          SumOfKl, plan,
          {.name = "kl_per_token",
           .summary = "Mean KL divergence from the other of compare_with at a position, in nats.",
           .phrase = "KL divergence per token",
           .heading = "KL per token",
           .range = {0},
           .may_be_infinite = true,
           .shown = {ShownAs::kDivergence, 1}}),
      RatePerToken(
          CountAgreements, plan,
          {.name = "top1_agreement",
           .summary = "The share of positions at which both have the same likeliest token.",
           .phrase = "agreement on the likeliest token",
           .heading = "same likeliest token",
           .range = kZeroToOne,
           .shown = {ShownAs::kDivergence, 3}}),
      RatePerToken(
          ExpectedAcceptances, plan,
          {.name = "acceptance_rate",
           .summary = "The share of the other's drafts that speculative sampling would accept.",
           .phrase = "acceptance rate of drafts",
           .heading = "drafts accepted",
           .range = kZeroToOne,
           .shown = {ShownAs::kDivergence, 4}}),
      ChangeMetric(&Marks::changed, plan,
                   {.name = "changed_rate",
                    .summary = "The share of samples that the first model writes otherwise, from "
                               "the same random numbers.",
                    .phrase = "share of texts that differ from the first model's",
                    .heading = "texts changed",
                    .range = kZeroToOne,
                    .is_share = true,
                    .shown = {ShownAs::kLead, 1}}),
      ChangeMetric(
          &Marks::unchanged_tokens, plan,
          {.name = "unchanged_tokens",
           .summary = "Mean tokens before the first that differs from the first model's sample.",
           .phrase = "number of tokens before the first change",
           .heading = "tokens before a change",
           .range = {0},
           .shown = {plan.compares ? ShownAs::kNotShown : ShownAs::kLead, 2}})};
}

}  // namespace decodelab
