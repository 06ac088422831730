#include "decodelab/results/measure/accumulator.h"

#include <algorithm>
#include <numeric>

#include "decodelab/results/measure/normalizer.h"

namespace decodelab {

Accumulator::Accumulator(const Design& design, const TaskPlan& plan, PromptTables* tables)
    : plan_(plan),
      tables_(tables),
      has_repeats_(design.HasRepeats()),
      distances_(plan),
      corpus_(plan.ngrams_are_words) {
  std::ranges::copy_if(plan.metrics, std::back_inserter(measured_.metrics), &MetricSpec::is_paired);
  const size_t metrics = measured_.metrics.size();
  first_prompt_values_.resize(metrics);
  first_prompt_denominators_.resize(metrics);
  seen_.resize(metrics);
  measured_.cells.resize(design.cells.size());
  for (CellValues& cell : measured_.cells) {
    cell.values.resize(metrics);
    cell.denominators.resize(metrics);
    cell.skews.resize(metrics);
  }
}

void Accumulator::Add(const SavedSet& set, const SetValues& values) {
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
      if (measured_.metrics[m].denominator) {
        first_prompt_denominators_[m].push_back(values.denominators[m]);
      }
    }
  }
  AccumulateEstimates(set, values.estimates);
  distances_.Add(set, values.weights);
}

void Accumulator::SeenValues::Add(double value) {
  only_zero_or_one = only_zero_or_one && (value == 0 || value == 1);
  from_zero_to_one = from_zero_to_one && value >= 0 && value <= 1;
}

void Accumulator::AccumulateMetrics(const SetValues& values) {
  for (size_t m = 0; m < values.metrics.size(); ++m) {
    if (std::isnan(values.metrics[m])) continue;
    if (measured_.metrics[m].may_be_infinite && std::isinf(values.metrics[m])) {
      prompt_->infinite_metrics.insert(m);
      continue;
    }
    prompt_->metrics[m].Add(values.metrics[m] * values.denominators[m]);
    prompt_->denominators[m].Add(values.denominators[m]);
    if (values.of_samples[m].empty()) seen_[m].Add(values.metrics[m]);
    for (const double value : values.of_samples[m]) {
      seen_[m].Add(value);
      prompt_->skews[m].Add(value);
    }
  }
}

void Accumulator::AccumulateSamples(const SavedSet& set) {
  CellValues& cell = measured_.cells[cell_];
  const std::vector<Sample>& samples = set.result.samples;
  ++cell.sets;
  if (set.result.outcome.out_of_rows) {
    if (cell.sets_out_of_rows == 0) cell.first_out_of_rows = set.result.outcome;
    ++cell.sets_out_of_rows;
    prompt_->ran_out_of_rows = true;
  } else if (samples.empty()) {
    ++cell.empty_sets;
  } else if (plan_.has_model && samples.size() < plan_.cells[cell_].size) {
    ++cell.short_sets;
  }
  const size_t failed = std::ranges::count(samples, Finish::kFailed, &Sample::finish);
  cell.sequences += samples.size();
  cell.failed_sequences += failed;
  cell.endings += set.marks.endings;
  cell.cut_endings += set.marks.cut_endings;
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
void Accumulator::AccumulateEstimates(const SavedSet& set, const std::vector<Estimate>& estimates) {
  for (size_t e = 0; e < estimates.size(); ++e) {
    const Estimate& estimate = estimates[e];
    PromptEstimate& total = prompt_->estimates.at(e).total;
    // A set with nothing to average is left out of most means, but the bounds and the normalizer
    // would be biased without it. A set that ran out of rows is kept too, so that its NaN makes the
    // mean undefined.
    const bool has_weight = !set.result.samples.empty() &&
                            !(estimate.estimator == Estimator::kSmc && std::isnan(estimate.value));
    if (has_weight || IsBound(estimate.estimator) || estimate.quantity == kNormalizer ||
        set.result.outcome.out_of_rows) {
      total.moments.Add(estimate.value);
    }
    total.exact = total.exact && estimate.exact;
  }
}

void Accumulator::StartPrompt(const SavedSet& set, const SetValues& values) {
  prompt_ = RunningPrompt{set.prompt_id, set.prompt_hash};
  prompt_->metrics.resize(values.metrics.size());
  prompt_->denominators.resize(values.metrics.size());
  prompt_->skews.resize(values.metrics.size());
  for (const Estimate& estimate : values.estimates) {
    prompt_->estimates.push_back({estimate.quantity, estimate.estimator, {set.prompt_hash}});
  }
  prompt_ids_.try_emplace(set.prompt_hash, set.prompt_id);
}

void Accumulator::WriteValue(size_t cell, const std::string& prompt_id, const MetricSpec& metric,
                             double value) {
  if (tables_ == nullptr) return;
  tables_->values.Row(cell, {CsvField(prompt_id), CsvField(metric.name),
                             CsvNumber(metric.log_scale ? std::exp(value) : value)});
}

void Accumulator::EndPrompt() {
  CellValues& cell = measured_.cells[cell_];
  cell.prompt_hashes.push_back(prompt_->hash);
  for (size_t m = 0; m < measured_.metrics.size(); ++m) {
    const MetricSpec& metric = measured_.metrics[m];
    if (prompt_->ran_out_of_rows && metric.out_of_rows != OutOfRows::kVoidsNothing) {
      prompt_->metrics[m] = Moments();
    }
    const double denominator = prompt_->denominators[m].mean();
    const double mean =
        prompt_->infinite_metrics.contains(m) ? INFINITY : prompt_->metrics[m].mean() / denominator;
    cell.values[m].push_back(mean);
    if (metric.denominator) cell.denominators[m].push_back(denominator);
    cell.skews[m].Pool(prompt_->skews[m]);
    if (!std::isnan(mean) && !metric.only_with_failures) {
      WriteValue(cell_, prompt_->id, metric, mean);
    }
  }
  const std::string id = CsvField(prompt_->id);
  for (const RunningEstimate& estimate : prompt_->estimates) {
    const Moments& moments = estimate.total.moments;
    if (tables_ != nullptr) {
      tables_->estimates.Row(
          cell_, {id, CsvField(estimate.quantity), EstimatorName(estimate.estimator),
                  CsvNumber(moments.mean()), CsvNumber(moments.sd()), std::to_string(moments.n())});
    }
    if (has_repeats_ && !IsBound(estimate.estimator)) {
      cell.estimates[{estimate.quantity, estimate.estimator}].push_back(estimate.total);
    }
  }
  if (has_repeats_) KeepSpreadOfGains();
  prompt_.reset();
}

// Accuracy and pass@k are estimates too, so efficiency.csv says what their samples are worth.
void Accumulator::KeepSpreadOfGains() {
  const Sampling sampling = plan_.cells[cell_].sampling;
  const bool distinct =
      sampling == Sampling::kWithoutReplacement || sampling == Sampling::kOpenings;
  if (!distinct && sampling != Sampling::kIndependent) return;
  for (size_t m = 0; m < measured_.metrics.size(); ++m) {
    const MetricSpec& gain = measured_.metrics[m];
    const Moments& moments = prompt_->metrics[m];
    if (!gain.distinct_estimator || moments.n() == 0) continue;
    const Estimator estimator = distinct ? *gain.distinct_estimator : Estimator::kMean;
    measured_.cells[cell_].estimates[{gain.quantity, estimator}].push_back(
        {.prompt_hash = prompt_->hash, .moments = moments, .exact = false});
  }
}

void Accumulator::EndCell() {
  if (!prompt_) return;  // The cell has no sets.
  EndPrompt();
  CellValues& cell = measured_.cells[cell_];
  if (cell.over_repeats()) {
    cell.values = first_prompt_values_;
    cell.denominators = first_prompt_denominators_;
  }
  for (size_t m = 0; cell.sets_out_of_rows > 0 && m < cell.values.size(); ++m) {
    const OutOfRows effect = measured_.metrics[m].out_of_rows;
    if (effect == OutOfRows::kVoidsCell ||
        (effect == OutOfRows::kVoidsPrompt && cell.over_repeats())) {
      std::ranges::fill(cell.values[m], NAN);
    }
  }
  for (const MetricSpec& metric : plan_.metrics) {
    if (!metric.of_cell) continue;
    if (const auto value = metric.of_cell(corpus_)) cell.of_cell[metric.name] = *value;
  }
  corpus_ = Corpus(plan_.ngrams_are_words);
  for (std::vector<double>& values : first_prompt_values_) values.clear();
  for (std::vector<double>& values : first_prompt_denominators_) values.clear();
}

// Their rows go at the end of per_prompt.csv, since they need the sets of two cells.
void Accumulator::AddDistances() {
  for (size_t c = 0; c < measured_.cells.size(); ++c) {
    CellValues& cell = measured_.cells[c];
    for (size_t p = 0; p < cell.prompts(); ++p) {
      const std::optional<Distances> distances = distances_.Measure(c, cell.prompt_hashes[p]);
      for (size_t m = 0; distances && m < measured_.metrics.size(); ++m) {
        const MetricSpec& metric = measured_.metrics[m];
        if (!metric.of_prompt) continue;
        cell.values[m][p] = metric.of_prompt(*distances);
        WriteValue(c, prompt_ids_.at(cell.prompt_hashes[p]), metric, cell.values[m][p]);
      }
    }
  }
}

// Its rows go at the end of per_prompt.csv, since only then is it known that a set was empty.
void Accumulator::AddFailures(size_t m) {
  for (size_t c = 0; c < measured_.cells.size(); ++c) {
    const CellValues& cell = measured_.cells[c];
    const std::vector<double>& rates = cell.values[m];
    const double sum = std::accumulate(rates.begin(), rates.end(), 0.0);
    for (size_t p = 0; p < cell.prompts(); ++p) {
      const double rate = cell.over_repeats() ? sum / static_cast<double>(cell.sets) : rates[p];
      WriteValue(c, prompt_ids_.at(cell.prompt_hashes[p]), measured_.metrics[m], rate);
    }
  }
}

Measured Accumulator::Finish() {
  EndCell();
  AddDistances();
  const auto has_empty_sets = [](const CellValues& cell) { return cell.empty_sets > 0; };
  const bool has_failures =
      plan_.has_target || std::ranges::any_of(measured_.cells, has_empty_sets);
  for (size_t m = 0; m < measured_.metrics.size(); ++m) {
    MetricSpec& metric = measured_.metrics[m];
    if (metric.only_with_failures && has_failures) AddFailures(m);
    if (metric.may_be_share) {
      const bool is_declared = metric.range.min == 0 && metric.range.max == 1;
      metric.is_share = seen_[m].only_zero_or_one || (is_declared && seen_[m].from_zero_to_one);
    }
  }
  // The failure rate is the last of the metrics, so no other's values move when it is dropped.
  if (!has_failures && !measured_.metrics.empty() && measured_.metrics.back().only_with_failures) {
    measured_.metrics.pop_back();
  }
  return std::move(measured_);
}

}  // namespace decodelab
