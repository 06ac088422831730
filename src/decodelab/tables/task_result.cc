#include "decodelab/tables/task_result.h"

#include <algorithm>

#include "decodelab/base/errors.h"
#include "decodelab/base/hash.h"
#include "decodelab/stats/cost.h"
#include "decodelab/stats/pass_at_k.h"
#include "decodelab/stats/vote_at_k.h"

namespace decodelab {
namespace {

// The values of K that the set is large enough for. A set that a search or a rule ended early is
// all that asking for `samples` gives, so it counts as that large.
std::span<const size_t> ValidValuesOfK(const SavedSet& set, const TaskPlan& plan) {
  const CellTask& cell = plan.cells[set.cell];
  const size_t size = set.result.samples.size();
  const bool by_count = cell.sampling == Sampling::kIndependent && size > 0;
  const size_t largest = by_count ? size : std::max(size, cell.size);
  return {plan.ks.begin(), std::ranges::upper_bound(plan.ks, largest)};
}

// Whether the strategy's own k sequences hold a right answer, and what they cost.
void MeasureSubset(const SavedSet& set, size_t k, const TaskPlan& plan, ResultAtK& result) {
  const CellTask& cell = plan.cells[set.cell];
  const std::vector<Sample>& samples = set.result.samples;
  if (cell.sampling == Sampling::kStopped && k != cell.size) return;
  const std::optional<std::vector<size_t>> subset = SubsetOfSize(k, samples.size(), cell.subsets);
  if (!subset) return;

  const Marks& marks = set.marks;
  if (marks.can_be_right) {
    const auto is_right = [&](size_t i) { return marks.correct[i] > 0; };
    result.hit = std::ranges::any_of(*subset, is_right) ? 1 : 0;
  }
  const bool parts_have_costs = cell.subsets != Subsets::kUnknown;
  if (!plan.has_model || (!parts_have_costs && k != cell.size)) return;
  const Cost cost =
      parts_have_costs ? CostOfSubset(samples, *subset) : CostOfSet(samples, set.result.model_rows);
  result.rows = cost.rows;
  result.tokens = cost.tokens;
}

// The noise of a vote's replays depends on which set it is, and not on what the set holds.
uint64_t ReplaySeed(const SavedSet& saved, const Settings& settings) {
  const uint64_t prompt = Hasher().Field(saved.prompt_id).Short()[0];
  return Chain(Chain(prompt, saved.repeat), settings.Get(option::kSeed));
}

std::vector<ResultAtK> MeasureAtEachK(const SavedSet& saved, const Settings& settings,
                                      const WeightedSet& weighted, const TaskPlan& plan) {
  std::vector<ResultAtK> results(plan.ks.size());
  const Marks& marks = saved.marks;
  // So that a gain and its cost are means over the same prompts.
  if (plan.has_references && !marks.can_be_right) return results;
  const std::span<const size_t> ks = ValidValuesOfK(saved, plan);
  for (size_t i = 0; i < ks.size(); ++i) MeasureSubset(saved, ks[i], plan, results[i]);

  if (!marks.can_be_right || !weighted.stands_for_independent_draws()) return results;
  const std::vector<double> votes =
      VotesAtK(weighted, marks.answers, marks.correct, ks, ReplaySeed(saved, settings));
  for (size_t i = 0; i < ks.size(); ++i) {
    results[i].vote = votes[i];
    results[i].pass = marks.correct.empty() ? 0 : PassAtK(weighted, marks.correct, ks[i]);
    // It estimates the same thing, from all the subsets.
    if (weighted.sampling == Sampling::kIndependent) results[i].hit = results[i].pass;
  }
  return results;
}

double Accuracy(const Marks& marks, const WeightedSet& weighted) {
  if (!marks.can_be_right || weighted.sampling == Sampling::kStopped) return NAN;
  return marks.correct.empty() ? 0 : weighted.Mean(marks.correct);
}

Selection Select(const Selector& selector, const SampleSet& set, const Marks& marks) {
  Selection selection;
  if (!set.samples.empty()) selection.sample = selector.choose(set);
  if (selection.sample && *selection.sample >= set.samples.size()) {
    Refuse("the selector {} chose index {} in a set of {}", selector.name, *selection.sample,
           set.samples.size());
  }
  if (marks.can_be_right) {
    selection.correct = selection.sample ? marks.correct[*selection.sample] : 0;
  }
  return selection;
}

double ChanceOfEvent(const Pattern& event, std::span<const Sample> samples,
                     const WeightedSet& weighted) {
  std::vector<double> found;
  for (const Sample& sample : samples) found.push_back(event.FoundIn(sample.text) ? 1 : 0);
  return weighted.Mean(found);
}

std::vector<double> ValuesOfColumn(const SavedSet& set, const std::string& name) {
  if (const auto column = set.marks.columns.find(name); column != set.marks.columns.end()) {
    return column->second;
  }
  Assert(name == "model_logprob" || name == "sampler_logprob", "the plan has checked select_by");
  const auto field = name == "model_logprob" ? &Sample::model_logprob : &Sample::sampler_logprob;
  std::vector<double> values;
  for (const Sample& sample : set.result.samples) values.push_back(sample.*field);
  return values;
}

}  // namespace

SampleSet ViewOfSet(const SavedSet& saved, const Cell& cell, const WeightedSet& weighted,
                    const TaskPlan& plan) {
  SampleSet set{.samples = saved.result.samples,
                .references = saved.references,
                .vocabulary = cell.vocabulary,
                .model_rows = saved.result.model_rows,
                .prompt = saved.prompt(),
                .settings = cell.columns,
                .weights = weighted.weights,
                .answers = saved.marks.answers,
                .columns = saved.marks.columns};
  if (!plan.select_by.empty()) set.select_by = ValuesOfColumn(saved, plan.select_by);
  return set;
}

TaskResult MeasureTask(const SavedSet& saved, const SampleSet& set, const WeightedSet& weighted,
                       const Events& events, const TaskPlan& plan) {
  const Marks& marks = saved.marks;
  TaskResult result{.accuracy = Accuracy(marks, weighted),
                    .at = MeasureAtEachK(saved, set.settings, weighted, plan)};
  if (plan.reader) {
    const bool has_probabilities = plan.cells[saved.cell].has_probabilities;
    result.distribution = DistributionOfAnswers(weighted, marks.answers, has_probabilities);
  }
  for (const Selector& selector : plan.selectors) {
    result.selections.push_back(Select(selector, set, marks));
  }
  for (const auto& [name, event] : events) {
    result.events.push_back(ChanceOfEvent(event, set.samples, weighted));
  }
  for (const Metric& column : plan.columns) {
    result.columns.push_back(weighted.Mean(marks.columns.at(column.name)));
  }
  return result;
}

}  // namespace decodelab
