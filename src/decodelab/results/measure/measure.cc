#include "decodelab/results/measure/measure.h"

#include <algorithm>
#include <numeric>

#include "decodelab/base/system/thread_pool.h"
#include "decodelab/results/measure/draws.h"
#include "decodelab/results/measure/normalizer.h"
#include "decodelab/results/measure/table_writer.h"
#include "decodelab/results/metrics/ngrams.h"

namespace decodelab {
namespace {

size_t CountFailed(const SetResult& set) {
  return std::ranges::count(set.samples, Finish::kFailed, &Sample::finish);
}

double FailureRateOf(const SetResult& set) {
  if (set.samples.empty() || set.outcome.out_of_rows) return 1;
  return static_cast<double>(CountFailed(set)) / static_cast<double>(set.samples.size());
}

}  // namespace

Measurer::Measurer(const fs::path& folder, const Design& design, const TaskPlan& plan,
                   const AnalysisOptions& options, int threads)
    : design_(design),
      plan_(plan),
      task_metrics_(TaskMetricsOf(plan)),
      words_(options.words),
      threads_(threads),
      measured_{plan.set_metrics, std::vector<CellValues>(design.cells.size())},
      per_prompt_(folder / "per_prompt.csv", design, {"prompt_id", "metric", "value"}),
      estimates_(folder / "estimates.csv", design,
                 {"prompt_id", "quantity", "estimator", "mean", "sd", "n"}),
      task_tables_(folder, design, plan),
      distances_(plan),
      corpus_(words_) {
  // A search that runs out of rows has found the draws that were cheap to find, or none. Its cost
  // and its bounds are true, but its samples do not stand for its target.
  for (size_t m = 0; m < plan.set_metrics.size(); ++m) {
    if (plan.set_metrics[m].name != "model_rows") need_whole_sets_.push_back(m);
  }
  for (const TaskMetric& each : task_metrics_) {
    if (!each.is_bound) need_whole_sets_.push_back(measured_.metrics.size());
    if (each.needs_every_set) need_every_set_.push_back(measured_.metrics.size());
    measured_.metrics.push_back(each.metric);
  }
  for (const auto& [name, pattern] : options.events) {
    events_.emplace_back(name, Pattern(pattern, "event " + name));
  }
  for (const Cell& cell : design.cells) estimators_.push_back(ParseEstimators(cell.estimators));
  if (std::ranges::any_of(design.cells, [](const Cell& cell) { return cell.repeats > 1; })) {
    per_repeat_.emplace(folder / "estimates_per_repeat.csv", design,
                        Strings{"prompt_id", "repeat", "quantity", "estimator", "value"});
  }
  // The failure rate comes after the metrics. Only Finish() knows whether the tables will show it.
  const size_t columns = measured_.metrics.size() + 1;
  first_prompt_values_.resize(columns);
  seen_.resize(columns);
  for (CellValues& cell : measured_.cells) {
    cell.values.resize(columns);
    cell.skews.resize(columns);
  }
}

Measurer::SetValues Measurer::Measure(const SavedSet& saved) const {
  const Cell& cell = design_.cells[saved.cell];
  const std::vector<Sample>& samples = saved.result.samples;
  const CellTask& task = plan_.cells[saved.cell];
  const WeightedSet weighted(samples, task.sampling, task.size, saved.result.outcome.out_of_rows,
                             cell.guarantee.value_or(Guarantee::kWithoutReplacement));
  SetValues values;
  // The estimates come first, so that their memory is free again before the n-grams take theirs.
  const std::vector<Estimator>& estimators = estimators_[saved.cell];
  values.estimates = EstimateAll({.samples = samples, .references = saved.references, .ngrams = {}},
                                 weighted, estimators, events_, !cell.aims_at_target());
  const std::vector<Estimate> normalizers =
      EstimateNormalizer(saved.result, weighted, cell, estimators);
  values.estimates.insert(values.estimates.end(), normalizers.begin(), normalizers.end());
  for (Estimate& estimate : values.estimates) {
    if (saved.result.outcome.out_of_rows && !IsBound(estimate.estimator)) estimate.value = NAN;
  }

  SetView view(saved, cell, weighted, plan_);
  SampleSet& set = view.set;
  set.ngrams = CountNgrams(UnitsOf(set.samples, words_));
  for (const Metric& metric : plan_.set_metrics) {
    std::optional<double> value;
    if (!cell.aims_at_target() || !NeedsProbabilities(metric)) {
      value = set.samples.empty() ? ValueOnEmptySet(metric, set) : metric.compute(set);
    }
    const bool defined = value && std::isfinite(*value);
    values.metrics.push_back(defined ? *value : NAN);
  }
  values.task = At(fmt::format("'{}', prompt '{}'", cell.label, saved.prompt_id),
                   [&] { return MeasureTask(saved, view, weighted, events_, plan_); });
  const SearchOutcome& outcome = saved.result.outcome;
  values.task.normalizer = std::exp(LogNormalizer(saved.result, weighted, estimators));
  values.task.normalizer_lower_bound = std::exp(outcome.log_lower_bound.value_or(NAN));
  values.task.normalizer_upper_bound = std::exp(outcome.log_upper_bound.value_or(NAN));
  for (const TaskMetric& metric : task_metrics_) {
    values.metrics.push_back(metric.value(values.task));
  }
  values.metrics.push_back(FailureRateOf(saved.result));
  for (const Metric& metric : measured_.metrics) {
    values.of_samples.push_back(metric.is_mean ? ValuesOfSamples(metric, saved)
                                               : std::vector<double>());
  }
  values.of_samples.emplace_back();
  if (task.exact_cell) values.weights = weighted.weights;
  return values;
}

void Measurer::Add(std::span<const SavedSet> sets) {
  std::vector<SetValues> values(sets.size());
  ParallelFor(threads_, sets.size(), [&](size_t i) { values[i] = Measure(sets[i]); });
  for (size_t i = 0; i < sets.size(); ++i) Accumulate(sets[i], values[i]);
}

void Measurer::Accumulate(const SavedSet& set, const SetValues& values) {
  if (set.cell != cell_) {
    EndCell();
    cell_ = set.cell;
  }
  if (prompt_ && prompt_->id != set.prompt_id) EndPrompt();
  if (!prompt_) StartPrompt(set, values);

  CellValues& cell = measured_.cells[cell_];
  AccumulateSamples(set);
  AccumulateMetrics(values);
  // If no other prompt follows the first, its repeats will be the cell's units.
  if (cell.prompts() == 0) {
    cell.first_prompt_repeats.push_back(set.repeat);
    for (size_t m = 0; m < values.metrics.size(); ++m) {
      first_prompt_values_[m].push_back(values.metrics[m]);
    }
  }
  AccumulateEstimates(set, values.estimates);
  task_tables_.Add(set, values.task);
  distances_.Add(set, values.weights);
}

void Measurer::SeenValues::Add(double value) {
  only_zero_or_one = only_zero_or_one && (value == 0 || value == 1);
  from_zero_to_one = from_zero_to_one && value >= 0 && value <= 1;
}

void Measurer::AccumulateMetrics(const SetValues& values) {
  for (size_t m = 0; m < values.metrics.size(); ++m) {
    if (std::isnan(values.metrics[m])) continue;
    prompt_->metrics[m].Add(values.metrics[m]);
    if (values.of_samples[m].empty()) seen_[m].Add(values.metrics[m]);
    for (const double value : values.of_samples[m]) {
      seen_[m].Add(value);
      prompt_->skews[m].Add(value);
    }
  }
}

void Measurer::AccumulateSamples(const SavedSet& set) {
  CellValues& cell = measured_.cells[cell_];
  const std::vector<Sample>& samples = set.result.samples;
  const Settings& settings = design_.cells[cell_].columns;
  const bool has_size = settings.Has(option::kSamples.name);  // Another engine's texts have none.
  ++cell.sets;
  if (set.result.outcome.out_of_rows) {
    if (cell.sets_out_of_rows == 0) cell.first_out_of_rows = set.result.outcome;
    ++cell.sets_out_of_rows;
    prompt_->ran_out_of_rows = true;
  } else if (samples.empty()) {
    ++cell.empty_sets;
  } else if (has_size && std::ssize(samples) < settings.Get(option::kSamples)) {
    ++cell.short_sets;
  }
  const size_t failed = CountFailed(set.result);
  cell.sequences += samples.size();
  cell.failed_sequences += failed;
  cell.without_truth += set.marks.without_truth;
  if (!set.marks.answers.empty()) {
    cell.sentences_with_reference += set.marks.sentences_with_reference;
    cell.texts_read += samples.size() - failed;
    cell.texts_without_answer +=
        std::ranges::count(set.marks.answers, std::optional<std::string>()) - failed;
  }
  if (failed == samples.size() || set.result.outcome.out_of_rows) return;
  std::vector<Sample> storage;
  corpus_.Add(WithoutFailed(samples, storage), !prompt_->has_samples);
  prompt_->has_samples = true;
}

// Every repeat of a prompt has the same estimates in the same order, even if its set is empty.
void Measurer::AccumulateEstimates(const SavedSet& set, const std::vector<Estimate>& estimates) {
  for (size_t e = 0; e < estimates.size(); ++e) {
    const Estimate& estimate = estimates[e];
    PromptEstimate& total = prompt_->estimates.at(e).total;
    // A set with nothing to average is left out. The normalizer's mean would be biased without it,
    // and so would any mean without a set that ran out of rows.
    const bool has_weight = !set.result.samples.empty() &&
                            !(estimate.estimator == Estimator::kSmc && std::isnan(estimate.value));
    if (has_weight || IsBound(estimate.estimator) || estimate.quantity == kNormalizer ||
        set.result.outcome.out_of_rows) {
      total.moments.Add(estimate.value);
    }
    total.exact = total.exact && estimate.exact;
    if (per_repeat_) {
      per_repeat_->Row(
          cell_, {CsvField(set.prompt_id), std::to_string(set.repeat), CsvField(estimate.quantity),
                  EstimatorName(estimate.estimator), CsvNumber(estimate.value)});
    }
  }
}

void Measurer::StartPrompt(const SavedSet& set, const SetValues& values) {
  prompt_ = RunningPrompt{set.prompt_id, set.prompt_hash};
  prompt_->metrics.resize(values.metrics.size());
  prompt_->skews.resize(values.metrics.size());
  for (const Estimate& estimate : values.estimates) {
    prompt_->estimates.push_back({estimate.quantity, estimate.estimator, {set.prompt_hash}});
  }
  prompt_ids_.try_emplace(set.prompt_hash, set.prompt_id);
}

void Measurer::EndPrompt() {
  CellValues& cell = measured_.cells[cell_];
  cell.prompt_hashes.push_back(prompt_->hash);
  if (prompt_->ran_out_of_rows) {
    for (const size_t m : need_whole_sets_) prompt_->metrics[m] = Moments();
  }
  for (size_t m = 0; m < cell.values.size(); ++m) {
    cell.values[m].push_back(prompt_->metrics[m].mean());
    cell.skews[m].Pool(prompt_->skews[m]);
  }

  const std::string id = CsvField(prompt_->id);
  for (size_t m = 0; m < measured_.metrics.size(); ++m) {
    const Metric& metric = measured_.metrics[m];
    const double mean = prompt_->metrics[m].mean();
    if (std::isnan(mean)) continue;
    const double shown = metric.log_scale ? std::exp(mean) : mean;
    per_prompt_.Row(cell_, {id, CsvField(metric.name), CsvNumber(shown)});
  }
  for (const RunningEstimate& estimate : prompt_->estimates) {
    const Moments& moments = estimate.total.moments;
    estimates_.Row(
        cell_, {id, CsvField(estimate.quantity), EstimatorName(estimate.estimator),
                CsvNumber(moments.mean()), CsvNumber(moments.sd()), std::to_string(moments.n())});
    if (per_repeat_ && !IsBound(estimate.estimator)) {
      cell.estimates[{estimate.quantity, estimate.estimator}].push_back(estimate.total);
    }
  }
  if (per_repeat_) KeepSpreadOfGains();
  prompt_.reset();
}

// Accuracy and pass@k are estimates too, so efficiency.csv says what their samples are worth.
void Measurer::KeepSpreadOfGains() {
  const Sampling sampling = plan_.cells[cell_].sampling;
  const bool distinct = sampling == Sampling::kWithoutReplacement;
  if (!distinct && sampling != Sampling::kIndependent) return;
  for (size_t t = 0; t < task_metrics_.size(); ++t) {
    const TaskMetric& gain = task_metrics_[t];
    const Moments& moments = prompt_->metrics[plan_.set_metrics.size() + t];
    if (!gain.distinct_estimator || moments.n() == 0) continue;
    const Estimator estimator = distinct ? *gain.distinct_estimator : Estimator::kMean;
    measured_.cells[cell_].estimates[{gain.metric.name, estimator}].push_back(
        {.prompt_hash = prompt_->hash, .moments = moments, .exact = false});
  }
}

void Measurer::EndCell() {
  if (!prompt_) return;  // The cell has no sets.
  EndPrompt();
  CellValues& cell = measured_.cells[cell_];
  if (cell.over_repeats()) cell.values = first_prompt_values_;
  if (cell.sets_out_of_rows > 0) {
    for (const size_t m : cell.over_repeats() ? need_whole_sets_ : need_every_set_) {
      std::ranges::fill(cell.values[m], NAN);
    }
  }
  cell.corpus_values = corpus_.Values();
  corpus_ = Corpus(words_);
  for (std::vector<double>& values : first_prompt_values_) values.clear();
}

// Their rows go at the end of per_prompt.csv, since they need the sets of two cells.
void Measurer::AddDistances() {
  for (size_t c = 0; c < measured_.cells.size(); ++c) {
    CellValues& cell = measured_.cells[c];
    for (size_t p = 0; p < cell.prompts(); ++p) {
      const std::optional<Distances> distances = distances_.Measure(c, cell.prompt_hashes[p]);
      if (!distances) continue;
      const std::string id = CsvField(prompt_ids_.at(cell.prompt_hashes[p]));
      for (size_t t = 0; t < task_metrics_.size(); ++t) {
        const TaskMetric& each = task_metrics_[t];
        if (!each.distance) continue;
        const double value = each.distance(*distances);
        cell.values[plan_.set_metrics.size() + t][p] = value;
        per_prompt_.Row(c, {id, each.metric.name, CsvNumber(value)});
      }
    }
  }
}

// Its rows go at the end of per_prompt.csv, since the others were written before it was wanted.
void Measurer::AddFailureRate() {
  const Metric metric = FailureRate();
  measured_.metrics.push_back(metric);
  for (size_t c = 0; c < measured_.cells.size(); ++c) {
    const CellValues& cell = measured_.cells[c];
    const auto write = [&](size_t prompt, double rate) {
      const std::string& id = prompt_ids_.at(cell.prompt_hashes[prompt]);
      per_prompt_.Row(c, {CsvField(id), metric.name, CsvNumber(rate)});
    };
    if (cell.over_repeats()) {
      const std::vector<double>& rates = cell.values.back();
      write(0, std::accumulate(rates.begin(), rates.end(), 0.0) / static_cast<double>(cell.sets));
    } else {
      for (size_t p = 0; p < cell.prompts(); ++p) write(p, cell.values.back()[p]);
    }
  }
}

// A user's metric or score is a share if it says so, by its trait or its range, or if it never has
// a value but 0 or 1.
void Measurer::FindUsersShares() {
  for (size_t m = 0; m < measured_.metrics.size(); ++m) {
    Metric& metric = measured_.metrics[m];
    if (!plan_.users_metrics.contains(metric.name) || metric.log_scale) continue;
    const bool declared = metric.is_share || (metric.range.min == 0 && metric.range.max == 1);
    metric.is_share = seen_[m].only_zero_or_one || (declared && seen_[m].from_zero_to_one);
  }
}

Measured Measurer::Finish() {
  EndCell();
  FindUsersShares();
  AddDistances();
  const bool any_empty = std::ranges::any_of(
      measured_.cells, [](const CellValues& cell) { return cell.empty_sets > 0; });
  const bool name_is_taken =
      std::ranges::count(measured_.metrics, FailureRate().name, &Metric::name) > 0;
  if ((any_empty || plan_.has_target) && !name_is_taken) {
    AddFailureRate();
  } else {
    for (CellValues& cell : measured_.cells) cell.values.pop_back();
  }

  per_prompt_.Commit();
  estimates_.Commit();
  task_tables_.Commit();
  if (per_repeat_) per_repeat_->Commit();
  return std::move(measured_);
}

}  // namespace decodelab
