#include "decodelab/results/measure/measured_set.h"

#include <algorithm>
#include <numeric>

#include "decodelab/base/errors.h"
#include "decodelab/results/measure/normalizer.h"
#include "decodelab/results/measure/votes.h"
#include "decodelab/results/metrics/ngrams.h"
#include "decodelab/results/stats/at_k.h"

namespace decodelab {
namespace {

bool IsAllowed(const Sample& sample) { return sample.finish != Finish::kFailed; }

void ScaleToOne(std::vector<double>& weights) {
  const double total = std::accumulate(weights.begin(), weights.end(), 0.0);
  for (double& weight : weights) {
    weight = total > 0 ? weight / total : 1 / static_cast<double>(weights.size());
  }
}

// The values of K that the set is large enough for. A set that a search or a rule ended early is
// all that asking for `samples` gives, so it counts as that large.
std::span<const size_t> ValidValuesOfK(const SavedSet& set, const TaskPlan& plan) {
  const CellTask& cell = plan.cells[set.cell];
  const size_t size = set.result.samples.size();
  const bool by_count = cell.sampling == Sampling::kIndependent && size > 0;
  const size_t largest = by_count ? size : std::max(size, cell.largest_set());
  return {plan.ks.begin(), std::ranges::upper_bound(plan.ks, largest)};
}

// Whether the strategy's own k sequences hold a right answer, and what they cost in all the
// `contexts` that chose them.
void MeasureSubset(const SavedSet& set, size_t k, int64_t contexts, const TaskPlan& plan,
                   ResultAtK& result) {
  const CellTask& cell = plan.cells[set.cell];
  const std::vector<Sample>& samples = set.result.samples;
  const bool only_whole =
      cell.sampling == Sampling::kStopped || cell.sampling == Sampling::kWeighted;
  if (only_whole && k != cell.size) return;
  const std::optional<std::vector<size_t>> subset = SubsetOfSize(k, samples.size(), cell.subsets);
  if (!subset) return;

  const Marks& marks = set.marks;
  if (marks.can_be_right) {
    const auto is_right = [&](size_t i) { return marks.correct[i] > 0; };
    result.hit = std::ranges::any_of(*subset, is_right) ? 1 : 0;
  }
  const bool parts_have_costs = cell.subsets != Subsets::kUnknown;
  if (!plan.has_model || (!parts_have_costs && k != cell.size)) return;
  Cost cost = parts_have_costs ? CostOfSubset(samples, *subset)
                               : CostOfSet(samples, set.result.model_rows / contexts);
  const std::optional<int64_t> drawn = set.result.outcome.drawn_tokens;
  if (drawn && !parts_have_costs) cost.tokens = static_cast<double>(*drawn);
  result.rows = cost.rows * static_cast<double>(contexts);
  result.tokens = cost.tokens * static_cast<double>(contexts);
}

SampleSet WithEqualWeights(SampleSet set) {
  std::ranges::fill(set.weights, 1 / static_cast<double>(set.weights.size()));
  return set;
}

}  // namespace

std::vector<double> ValuesOfColumn(const SavedSet& set, const std::string& name) {
  if (const auto column = set.marks.columns.find(name); column != set.marks.columns.end()) {
    return column->second;
  }
  Assert(name == "model_logprob" || name == "sampler_logprob", "the plan has checked the name");
  const auto field = name == "model_logprob" ? &Sample::model_logprob : &Sample::sampler_logprob;
  std::vector<double> values;
  for (const Sample& sample : set.result.samples) values.push_back(sample.*field);
  return values;
}

std::span<const Sample> WithoutFailed(std::span<const Sample> samples,
                                      std::vector<Sample>& storage) {
  if (std::ranges::all_of(samples, IsAllowed)) return samples;
  std::ranges::copy_if(samples, std::back_inserter(storage), IsAllowed);
  return storage;
}

MeasuredSet::MeasuredSet(const SavedSet& saved, const Cell& cell, const TaskPlan& plan)
    : saved(saved),
      cell(cell),
      weighted(saved.result.samples, plan.cells[saved.cell].sampling, plan.cells[saved.cell].size,
               saved.result.outcome.out_of_rows,
               cell.guarantee.value_or(Guarantee::kWithoutReplacement)),
      estimators(ParseEstimators(cell.estimators)) {
  // The estimates come first, so that their memory is free again before the n-grams take theirs.
  MakeEstimates(plan);
  MakeView(plan);
  MeasureAtEachK(plan);
  if (plan.reader) {
    const bool has_probabilities = plan.cells[saved.cell].has_probabilities;
    distribution = DistributionOfAnswers(weighted, saved.marks.answers, has_probabilities);
  }
  if (saved.result.outcome.out_of_rows) {
    for (AnswerProbability& answer : distribution.answers) answer.estimate = NAN;
  }
  for (const Selector& selector : plan.selectors) {
    selections.push_back(At(fmt::format("'{}', prompt '{}'", cell.label, saved.prompt_id),
                            [&] { return Select(selector); }));
  }
}

void MeasuredSet::MeasureAtEachK(const TaskPlan& plan) {
  at.resize(plan.ks.size());
  const bool can_be_right = saved.marks.can_be_right;
  // A prompt that cannot be marked gets no cost either, so that both means are over the same ones.
  if ((plan.has_marks() && !can_be_right) || saved.result.outcome.out_of_rows) return;
  const std::span<const size_t> ks = ValidValuesOfK(saved, plan);
  for (size_t i = 0; i < ks.size(); ++i) {
    MeasureSubset(saved, ks[i], static_cast<int64_t>(cell.rows_per_prefix), plan, at[i]);
  }
  if (!can_be_right || !weighted.stands_for_independent_draws()) return;
  adaptive = MeasureVotes(saved, cell, weighted, plan, std::span(at).first(ks.size()));
}

void MeasuredSet::MakeEstimates(const TaskPlan& plan) {
  estimates = EstimateAll({.samples = saved.result.samples, .references = saved.references},
                          weighted, estimators, plan.events, !cell.aims_at_target());
  std::ranges::move(EstimateNormalizer(saved.result, weighted, cell, estimators),
                    std::back_inserter(estimates));
  for (Estimate& estimate : estimates) {
    if (saved.result.outcome.out_of_rows && !IsBound(estimate.estimator)) estimate.value = NAN;
  }
}

void MeasuredSet::MakeView(const TaskPlan& plan) {
  const std::vector<Sample>& samples = saved.result.samples;
  for (size_t i = 0; i < samples.size(); ++i) {
    if (IsAllowed(samples[i])) indices_.push_back(i);
  }
  // The reference of a choice may be a letter or an index, which no text is compared with.
  view = {.samples = WithoutFailed(samples, storage_),
          .references = cell.uses_choices ? saved.references.first(0) : saved.references,
          .vocabulary = cell.vocabulary,
          .model_rows = saved.result.model_rows,
          .prompt = saved.prompt(),
          .settings = cell.ColumnsAfter(saved.prompt_tokens.size()),
          .weights = ValuesAt(weighted.weights, indices_),
          .answers = ValuesAt(saved.marks.answers, indices_),
          .is_weighted = cell.guarantee == Guarantee::kWeighted};
  view.ngrams = CountNgrams(UnitsOf(view.samples, plan.ngrams_are_words));
  if (indices_.size() < samples.size()) ScaleToOne(view.weights);
  for (const auto& [name, values] : saved.marks.columns) {
    view.columns[name] = ValuesAt(values, indices_);
  }
  if (!plan.select_by.empty()) {
    view.select_by = ValuesAt(ValuesOfColumn(saved, plan.select_by), indices_);
  }
}

Selection MeasuredSet::Select(const Selector& selector) const {
  Selection selection;
  if (!view.samples.empty()) {
    // One opening often has nearly all the weight, and its one ending would then decide alone.
    const bool counts_alike = cell.guarantee == Guarantee::kDistinctOpenings;
    selection.sample =
        counts_alike ? selector.choose(WithEqualWeights(view)) : selector.choose(view);
  }
  if (selection.sample && *selection.sample >= view.samples.size()) {
    Refuse("the selector {} chose index {} in a set of {}", selector.name, *selection.sample,
           view.samples.size());
  }
  if (selection.sample) selection.sample = indices_[*selection.sample];
  if (saved.marks.can_be_right) {
    selection.correct = selection.sample ? saved.marks.correct[*selection.sample] : 0;
  }
  return selection;
}

double MeasuredSet::ValueOf(const MetricSpec& metric) const {
  if (metric.needs_probabilities && cell.aims_at_target()) return NAN;
  if (metric.of_set) return metric.of_set(*this);
  if (!metric.compute || (view.samples.empty() && !metric.takes_empty_sets)) return NAN;
  const double value = metric.compute(view).value_or(NAN);
  return std::isfinite(value) ? value : NAN;
}

// The chance is 0, and not undefined, for a set that is empty or whose samples all failed.
double MeasuredSet::ChanceOf(std::span<const double> outcomes) const {
  if (weighted.sampling == Sampling::kStopped) return NAN;
  return std::ranges::count(outcomes, 1.0) == 0 ? 0 : weighted.Mean(outcomes);
}

}  // namespace decodelab
