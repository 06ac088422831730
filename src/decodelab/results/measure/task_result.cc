#include "decodelab/results/measure/task_result.h"

#include <algorithm>

#include "decodelab/base/errors.h"
#include "decodelab/base/hash.h"
#include "decodelab/results/stats/cost.h"
#include "decodelab/results/stats/pass_at_k.h"
#include "decodelab/results/stats/vote_at_k.h"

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
  const Cost cost =
      parts_have_costs ? CostOfSubset(samples, *subset) : CostOfSet(samples, set.result.model_rows);
  result.rows = cost.rows;
  result.tokens = cost.tokens;
  const std::optional<int64_t> drawn = set.result.outcome.drawn_tokens;
  if (drawn && !parts_have_costs) result.tokens = static_cast<double>(*drawn);
}

// The noise of a vote's replays depends on which set it is, and not on what the set holds.
uint64_t ReplaySeed(const SavedSet& saved, const Settings& settings) {
  const uint64_t prompt = Hasher().Field(saved.prompt_id).Short()[0];
  return Chain(Chain(prompt, saved.repeat), settings.Get(option::kSeed));
}

// Adds `share` of the set's pass@k and votes. A short set has only the draws that it has, however
// many k asks for.
void AddPassAndVotes(const WeightedSet& weighted, const Marks& marks, std::span<const size_t> ks,
                     uint64_t seed, double share, std::span<ResultAtK> results) {
  std::vector<size_t> draws(ks.begin(), ks.end());
  for (size_t& k : draws) k = std::min(k, weighted.draws);
  std::vector<double> votes(ks.size());  // Under `correct_by` there may be no answers.
  if (!marks.answers.empty()) votes = VotesAtK(weighted, marks.answers, marks.correct, draws, seed);
  for (size_t i = 0; i < ks.size(); ++i) {
    results[i].vote += share * votes[i];
    results[i].pass += share * PassAtK(weighted, marks.correct, draws[i]);
  }
}

std::vector<ResultAtK> MeasureAtEachK(const SavedSet& saved, const Settings& settings,
                                      const WeightedSet& weighted, const TaskPlan& plan) {
  std::vector<ResultAtK> results(plan.ks.size());
  const Marks& marks = saved.marks;
  // So that a gain and its cost are means over the same prompts.
  if (plan.has_marks() && !marks.can_be_right) return results;
  if (saved.result.outcome.out_of_rows) return results;
  const std::span<const size_t> ks = ValidValuesOfK(saved, plan);
  for (size_t i = 0; i < ks.size(); ++i) MeasureSubset(saved, ks[i], plan, results[i]);

  if (!marks.can_be_right || !weighted.stands_for_independent_draws()) return results;
  const std::span<ResultAtK> valid = std::span(results).first(ks.size());
  for (ResultAtK& result : valid) {
    result.pass = 0;
    result.vote = 0;
  }
  if (marks.correct.empty()) return results;
  const uint64_t seed = ReplaySeed(saved, settings);
  if (weighted.replays.empty()) AddPassAndVotes(weighted, marks, ks, seed, 1, valid);
  for (const std::vector<size_t>& replay : weighted.replays) {
    const Marks replayed{.answers = ValuesAt(marks.answers, replay),
                         .can_be_right = true,
                         .correct = ValuesAt(marks.correct, replay),
                         .columns = {}};
    const double share = 1 / static_cast<double>(weighted.replays.size());
    AddPassAndVotes(WeightedSet(replay.size()), replayed, ks, seed, share, valid);
  }
  for (ResultAtK& result : valid) {
    result.pass = std::min(1.0, result.pass);
    result.vote = std::min(1.0, result.vote);
    // It estimates the same thing, from all the subsets.
    if (weighted.sampling == Sampling::kIndependent) result.hit = result.pass;
  }
  return results;
}

// `outcomes` are 1 or 0. A set that is empty, or whose samples all failed, has no 1.
double ChanceOf(std::span<const double> outcomes, const WeightedSet& weighted) {
  if (weighted.sampling == Sampling::kStopped) return NAN;
  return std::ranges::count(outcomes, 1.0) == 0 ? 0 : weighted.Mean(outcomes);
}

Selection Select(const Selector& selector, const SetView& view, const Marks& marks) {
  const SampleSet& set = view.set;
  Selection selection;
  if (!set.samples.empty()) selection.sample = selector.choose(set);
  if (selection.sample && *selection.sample >= set.samples.size()) {
    Refuse("the selector {} chose index {} in a set of {}", selector.name, *selection.sample,
           set.samples.size());
  }
  if (selection.sample) selection.sample = view.indices[*selection.sample];
  if (marks.can_be_right) {
    selection.correct = selection.sample ? marks.correct[*selection.sample] : 0;
  }
  return selection;
}

double ChanceOfEvent(const Pattern& event, std::span<const Sample> samples,
                     const WeightedSet& weighted) {
  std::vector<double> found;
  for (const Sample& sample : samples) found.push_back(HasEvent(sample, event) ? 1 : 0);
  return ChanceOf(found, weighted);
}

}  // namespace

TaskResult MeasureTask(const SavedSet& saved, const SetView& view, const WeightedSet& weighted,
                       const Events& events, const TaskPlan& plan) {
  const Marks& marks = saved.marks;
  TaskResult result{.accuracy = marks.can_be_right ? ChanceOf(marks.correct, weighted) : NAN,
                    .unjudged = ChanceOf(marks.unjudged, weighted),
                    .at = MeasureAtEachK(saved, view.set.settings, weighted, plan)};
  if (plan.reader) {
    const bool has_probabilities = plan.cells[saved.cell].has_probabilities;
    result.distribution = DistributionOfAnswers(weighted, marks.answers, has_probabilities);
  }
  if (saved.result.outcome.out_of_rows) {
    for (AnswerProbability& answer : result.distribution.answers) answer.estimate = NAN;
  }
  for (const Selector& selector : plan.selectors) {
    result.selections.push_back(Select(selector, view, marks));
  }
  for (const auto& [name, event] : events) {
    result.events.push_back(ChanceOfEvent(event, saved.result.samples, weighted));
  }
  for (const Metric& column : plan.columns) {
    result.columns.push_back(weighted.Mean(marks.columns.at(column.name)));
  }
  return result;
}

}  // namespace decodelab
