#include "decodelab/results/measure/task_plan.h"

#include <algorithm>
#include <map>
#include <set>

#include "decodelab/base/errors.h"
#include "decodelab/base/strings.h"
#include "decodelab/base/system/log.h"
#include "decodelab/results/measure/catalog.h"
#include "decodelab/results/measure/groups.h"
#include "decodelab/results/metrics/formulas.h"
#include "decodelab/results/store/saved_set.h"

namespace decodelab {
namespace {

// With more different sizes than this, the default values of K are just the powers of two.
constexpr size_t kMostSizesAsK = 32;

bool DrawsExactly(const Strategy& strategy, const Cell& cell) {
  const Guarantee guarantee = cell.guarantee.value_or(strategy.guarantee);
  const bool promises = guarantee == Guarantee::kIndependent ||
                        guarantee == Guarantee::kWithoutReplacement ||
                        guarantee == Guarantee::kMarginal ||
                        guarantee == Guarantee::kDistinctOpenings || guarantee == Guarantee::kForks;
  return promises && !strategy.own_distribution && strategy.aim != Aim::kApproximate;
}

bool OnlyTruncates(const Cell& cell, const Registry& registry) {
  const std::vector<std::string_view> truncations = Words(
      "top_k top_p min_p typical_p epsilon_cutoff eta_cutoff top_n_sigma top_h p_less "
      "no_repeat_ngram_size min_new_tokens");
  if (cell.is_mixed || HasThinkingBudget(cell.columns)) return false;
  bool any_is_on = false;
  for (const Transform& transform : registry.transforms()) {
    const std::string& name = transform.setting.name;
    const Value* value = cell.columns.Find(name);
    if (value == nullptr || *value == transform.setting.fallback) continue;
    const bool is_ours = registry.IsBuiltin(transform) && !cell.IsUsers(name);
    if (!is_ours || std::ranges::count(truncations, name) == 0) return false;
    any_is_on = true;
  }
  return any_is_on;
}

// Another engine's texts declare no guarantee, and are taken as independent draws.
CellTask TaskOfCell(const Cell& cell, const Registry& registry) {
  const Strategy* strategy = cell.FindStrategy(registry);
  const bool known = strategy != nullptr;
  Sampling sampling =
      SamplingOf(cell.guarantee.value_or(Guarantee::kIndependent), cell.stops_early);
  if (sampling == Sampling::kWithoutReplacement && cell.aims_at_target()) {
    const bool has_times = std::ranges::count(cell.estimators, "arrival") > 0;
    sampling = has_times ? Sampling::kArrivals : Sampling::kDependent;
  }
  const bool forks = cell.guarantee == Guarantee::kForks;
  return {.sampling = sampling,
          .subsets = forks ? Subsets::kFirst : cell.subsets.value_or(Subsets::kFirst),
          .size = forks ? 1 : static_cast<size_t>(cell.columns.Get(option::kSamples)),
          .has_probabilities = !cell.uses_reference && !cell.uses_choices && !cell.aims_at_target(),
          .needs_answers = cell.answer_keys.has_value(),
          .is_exact = known && DrawsExactly(*strategy, cell) && sampling != Sampling::kStopped,
          .only_truncates = known && !strategy->own_distribution && OnlyTruncates(cell, registry),
          .forks = forks};
}

// Whether the setting chooses how to sample, and not what is sampled. One that this program does
// not know must belong to a strategy if some cell lacks it.
bool SaysHowToSample(const std::string& name, const Design& design, const Keys& keys) {
  if (name == option::kStrategy.name || name == option::kRepeats.name || IsSizeSetting(name)) {
    return true;
  }
  if (const Key* key = keys.Lookup(name)) return !key->strategies.empty();
  return std::ranges::any_of(design.cells,
                             [&](const Cell& cell) { return !cell.columns.Has(name); });
}

// A number for each cell, which is the same for cells that agree on the columns in `names`.
std::vector<size_t> NumberByColumns(const Design& design, const Strings& names) {
  std::map<std::vector<std::optional<Value>>, size_t> numbers;
  std::vector<size_t> by_cell;
  by_cell.reserve(design.cells.size());
  for (const Cell& cell : design.cells) {
    by_cell.push_back(numbers.try_emplace(cell.ValuesOf(names), numbers.size()).first->second);
  }
  return by_cell;
}

// Sets each cell's `distribution`, and returns a number for its target. Cells that differ only in
// mask_first have different distributions, but one target.
std::vector<size_t> NumberDistributions(const Design& design, const Registry& registry,
                                        std::vector<CellTask>& cells) {
  const Keys keys(registry);
  Strings names = design.columns;
  std::erase_if(names,
                [&](const std::string& name) { return SaysHowToSample(name, design, keys); });
  const std::vector<size_t> distributions = NumberByColumns(design, names);
  for (size_t c = 0; c < cells.size(); ++c) cells[c].distribution = distributions[c];
  std::erase(names, option::kMaskFirst.name);
  return NumberByColumns(design, names);
}

// Sets each cell's `exact_cell`: of those that draw exactly from its target in several repeats, the
// one with the most draws. Returns whether any target has such a cell.
bool ChooseExactCells(const Design& design, const std::vector<size_t>& targets,
                      std::vector<CellTask>& cells) {
  const auto can_be_measured = [&](size_t c) {
    const Cell& cell = design.cells[c];
    return cell.target && cell.repeats > 1 && cells[c].sampling != Sampling::kStopped;
  };
  const auto draws = [&](size_t c) { return cells[c].size * design.cells[c].repeats; };
  std::map<size_t, size_t> exact_cells;  // By target.
  for (size_t c = 0; c < cells.size(); ++c) {
    if (!can_be_measured(c) || !cells[c].is_exact || !design.cells[c].aims_at_target()) continue;
    size_t& chosen = exact_cells.try_emplace(targets[c], c).first->second;
    if (draws(c) > draws(chosen)) chosen = c;
  }
  for (size_t c = 0; c < cells.size(); ++c) {
    const auto exact = exact_cells.find(targets[c]);
    if (exact != exact_cells.end() && can_be_measured(c)) cells[c].exact_cell = exact->second;
  }
  return !exact_cells.empty();
}

std::vector<size_t> DefaultValuesOfK(const std::vector<CellTask>& cells) {
  std::set<size_t> ks;
  for (const CellTask& cell : cells) ks.insert(cell.size);
  const size_t largest = *ks.rbegin();
  if (ks.size() > kMostSizesAsK) ks.clear();
  for (size_t k = 1; k <= largest; k *= 2) ks.insert(k);
  return {ks.begin(), ks.end()};
}

std::vector<size_t> ValuesOfK(const std::vector<CellTask>& cells, const TextFacts* texts,
                              const std::vector<size_t>& asked) {
  if (asked.empty()) return DefaultValuesOfK(cells);
  const size_t largest = texts != nullptr
                             ? texts->largest_size
                             : std::ranges::max(cells, {}, &CellTask::largest_set).largest_set();
  if (asked.back() > largest) {
    Warn(fmt::format("no set has more than {}, so each larger K of `at` is left out",
                     Count(largest, "sample")));
  }
  return asked;
}

bool HasReference(const PromptInfo& prompt) { return HasReferences(prompt.references); }

// BLEU counts phrases of four words, so even a perfect match of fewer scores far below 1.
bool MostReferencesAreShort(std::span<const PromptInfo> prompts) {
  const auto is_long = [](const std::string& reference) { return Words(reference).size() >= 4; };
  const auto has_long_one = [&](const PromptInfo& prompt) {
    return std::ranges::any_of(prompt.references, is_long);
  };
  return 2 * std::ranges::count_if(prompts, has_long_one) <
         std::ranges::count_if(prompts, HasReference);
}

std::vector<Metric> ColumnsOf(const TaskPlan& plan, const TextFacts* texts,
                              const Registry& registry) {
  std::vector<SampleScorer> scorers = plan.scorers;
  if (plan.has_judge) {
    const std::string name = kJudgeColumn;
    if (std::ranges::count(scorers, name, &SampleScorer::name) > 0 ||
        std::ranges::count(registry.metrics(), name, &Metric::name) > 0) {
      Refuse("this program has a {} of its own, so it cannot use `judge`; rename that", name);
    }
    scorers.push_back(JudgeColumn());
  }
  std::vector<Metric> columns;
  for (const SampleScorer& scorer : scorers) columns.push_back(MeanOfScorer(scorer));
  if (texts == nullptr) return columns;
  for (const std::string& name : texts->columns) {
    // A score that is computed now takes the place of the file's.
    if (std::ranges::count(scorers, name, &SampleScorer::name) > 0) continue;
    columns.push_back({.name = name, .summary = "The mean of this column of the file."});
  }
  return columns;
}

void CheckCorrectBy(const TaskPlan& plan) {
  Strings names;
  for (const Metric& column : plan.columns) names.push_back(column.name);
  if (plan.correct_by.empty() || std::ranges::count(names, plan.correct_by) > 0) return;
  Refuse("correct_by: there is no scorer '{}'; name the file that defines it with plugins=FILE{}",
         plan.correct_by, names.empty() ? "" : "; " + Suggest(plan.correct_by, names));
}

// The numbers that a selector or a vote can read of each sample.
Strings NumbersOfSamples(const TaskPlan& plan) {
  Strings numbers;
  for (const Metric& column : plan.columns) numbers.push_back(column.name);
  if (plan.has_model) numbers.insert(numbers.end(), {"model_logprob", "sampler_logprob"});
  return numbers;
}

std::string SuggestColumn(const std::string& name, const Strings& numbers) {
  if (name == kJudgeColumn) {
    return "name a model with `judge`, in this command or in the experiment";
  }
  return numbers.empty() ? "there is no column that is a number in every record"
                         : Suggest(name, numbers);
}

void CheckRecordsOfConfidence(const Design& design, const TaskPlan& plan) {
  if (!plan.has_model) {
    Refuse(
        "vote_weight: confidence needs top log-probabilities, which these texts lack; name a "
        "column");
  }
  for (size_t c = 0; c < design.cells.size(); ++c) {
    const Cell& cell = design.cells[c];
    const bool has_them = std::ranges::count(cell.columns.Get(option::kRecord), "top_logprobs") > 0;
    if (has_them || !StandsForIndependentDraws(plan.cells[c].sampling)) continue;
    Refuse(
        "vote_weight: confidence needs the top log-probabilities, which '{}' does not record; run "
        "the experiment with record: top_logprobs",
        cell.label);
  }
}

void PlanVotes(const Design& design, TaskPlan& plan) {
  constexpr const char* kConfidence = "confidence";
  if (plan.vote_weight.empty() && plan.until_lead == 0) return;
  const std::string_view key =
      plan.vote_weight.empty() ? option::kUntilLead.name : option::kVoteWeight.name;
  if (!plan.marks_answers()) {
    Refuse("{} needs references to mark a vote by, and no correct_by", key);
  }
  if (std::ranges::none_of(plan.cells, StandsForIndependentDraws, &CellTask::sampling)) {
    Refuse("{} needs a cell that stands for independent draws, as ancestral does", key);
  }
  Strings numbers = NumbersOfSamples(plan);
  if (plan.vote_weight.empty() || std::ranges::count(numbers, plan.vote_weight) > 0) return;
  if (plan.vote_weight != kConfidence) {
    if (plan.has_model) numbers.emplace_back(kConfidence);
    Refuse("vote_weight: there is no column '{}'; {}", plan.vote_weight,
           SuggestColumn(plan.vote_weight, numbers));
  }
  CheckRecordsOfConfidence(design, plan);
  plan.votes_by_confidence = true;
}

void CheckSelectors(const TaskPlan& plan) {
  const Strings numbers = NumbersOfSamples(plan);
  const auto has = [&](const std::string& name) { return std::ranges::count(numbers, name) > 0; };
  const std::string choices = SuggestColumn(plan.select_by, numbers);

  for (const Selector& selector : plan.selectors) {
    if (selector.needs_logprobs && !has("model_logprob")) {
      Refuse("the selector {} needs a column model_logprob that is a number in every record",
             selector.name);
    }
    if (selector.needs_select_by && plan.select_by.empty()) {
      Refuse("the selector {} needs select_by, to name a column; {}", selector.name, choices);
    }
  }
  if (plan.select_by.empty()) return;
  if (!has(plan.select_by)) {
    Refuse("select_by: there is no column '{}'; {}", plan.select_by, choices);
  }
  if (std::ranges::none_of(plan.selectors, &Selector::needs_select_by)) {
    Warn("select_by is set, but no selector uses it; add best to `select`");
  }
}

}  // namespace

TaskPlan::TaskPlan(const Design& design, std::span<const PromptInfo> prompts,
                   const TextFacts* texts, const AnalysisOptions& options, const Registry& registry,
                   std::span<const Metric> kept)
    : has_model(texts == nullptr),
      knows_cuts(has_model || texts->knows_cuts),
      has_target(design.HasTarget()),
      compares(std::ranges::any_of(design.cells, &Cell::compares)),
      all_compare(std::ranges::all_of(design.cells, &Cell::compares)),
      has_judge(!options.task.judge.empty()),
      ngrams_are_words(options.words),
      has_references(std::ranges::any_of(prompts, HasReference)),
      has_short_references(MostReferencesAreShort(prompts)),
      correct_by(options.task.correct_by),
      scorers(registry.scorers()),
      select_by(options.task.select_by),
      vote_weight(options.task.vote_weight),
      until_lead(options.task.until_lead),
      by(options.task.by) {
  const TaskOptions& task = options.task;
  for (size_t c = 0; c < design.cells.size(); ++c) {
    cells.push_back(has_model ? TaskOfCell(design.cells[c], registry)
                              : CellTask{.size = texts->usual_sizes[c], .distribution = c});
  }
  has_budgets = std::ranges::any_of(design.cells, HasThinkingBudget, &Cell::columns);
  has_forks = std::ranges::any_of(cells, &CellTask::forks);
  if (has_model) {
    const std::vector<size_t> targets = NumberDistributions(design, registry, cells);
    has_distances = ChooseExactCells(design, targets, cells);
    const std::vector<std::optional<size_t>> counterparts = design.Counterparts();
    for (size_t c = 0; c < cells.size(); ++c) {
      if (!design.cells[c].uses_reference) cells[c].counterpart = counterparts[c];
    }
  } else {
    std::erase_if(scorers, [](const SampleScorer& scorer) { return scorer.needs_model; });
  }
  for (const auto& [name, pattern] : options.events) {
    events.emplace_back(name, Pattern(pattern, "event " + name));
  }
  columns = ColumnsOf(*this, texts, registry);
  columns.insert(columns.end(), kept.begin(), kept.end());
  for (const std::string& name : task.select) selectors.push_back(registry.FindSelector(name));
  CheckSelectors(*this);
  CheckCorrectBy(*this);
  PlanVotes(design, *this);
  for (const std::string& field : by) CheckFieldOfGroups(field, design, prompts);

  const bool wants_answers = marks_answers() || task.asks_for_answers || has_forks ||
                             std::ranges::any_of(design.cells, &Cell::uses_choices) ||
                             std::ranges::any_of(cells, &CellTask::needs_answers);
  if (wants_answers) PlanAnswers(design, prompts, task, *this);
  if (wants_answers || has_marks()) ks = ValuesOfK(cells, texts, task.at);

  for (MetricSpec& metric : DeclareMetrics(*this, registry)) {
    (metric.missing.empty() ? metrics : missing_metrics).push_back(std::move(metric));
  }
}

const MetricSpec* TaskPlan::Find(std::string_view name) const {
  const auto found = std::ranges::find(metrics, name, &MetricSpec::name);
  return found != metrics.end() ? &*found : nullptr;
}

}  // namespace decodelab
