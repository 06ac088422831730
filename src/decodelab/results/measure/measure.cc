#include "decodelab/results/measure/measure.h"

#include <algorithm>
#include <numeric>

#include "decodelab/base/system/thread_pool.h"
#include "decodelab/results/measure/normalizer.h"
#include "decodelab/results/store/samples_file.h"

namespace decodelab {

Measurer::Measurer(const fs::path& folder, const Design& design, const TaskPlan& plan, int threads)
    : design_(design),
      plan_(plan),
      threads_(threads),
      per_prompt_(folder / "per_prompt.csv", design, {"prompt_id", "metric", "value"}),
      estimates_(folder / "estimates.csv", design,
                 {"prompt_id", "quantity", "estimator", "mean", "sd", "n"}),
      distances_(plan),
      changes_(folder, plan),
      corpus_(plan.ngrams_are_words) {
  if (std::ranges::any_of(design.cells, [](const Cell& cell) { return cell.repeats > 1; })) {
    per_repeat_.emplace(folder / "estimates_per_repeat.csv", design,
                        Strings{"prompt_id", "repeat", "quantity", "estimator", "value"});
  }
  if (plan.reader) {
    answers_.emplace(folder / "answers.csv", design,
                     Strings{"prompt_id", "repeat", "answer", "estimate", "lower_bound",
                             "upper_bound", "correct"});
  }
  if (!plan.selectors.empty()) selected_.emplace(folder / "selected.jsonl");
  if (plan.compares) positions_.emplace(folder / "positions.jsonl", design);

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

Measurer::SetValues Measurer::Measure(const SavedSet& saved) const {
  MeasuredSet set(saved, design_.cells[saved.cell], plan_);
  SetValues values;
  for (const MetricSpec& metric : measured_.metrics) {
    values.metrics.push_back(set.ValueOf(metric));
    const bool is_rate = metric.denominator && !std::isnan(values.metrics.back());
    values.denominators.push_back(is_rate ? metric.denominator(set) : 1);
    std::vector<double>& of_samples = values.of_samples.emplace_back();
    if (metric.of_samples) of_samples = metric.of_samples(set);
    std::erase_if(of_samples, [](double value) { return !std::isfinite(value); });
  }
  values.estimates = std::move(set.estimates);
  values.distribution = std::move(set.distribution);
  values.selections = std::move(set.selections);
  if (plan_.cells[saved.cell].exact_cell) values.weights = std::move(set.weighted.weights);
  return values;
}

void Measurer::Add(std::span<SavedSet> sets) {
  for (SavedSet& set : sets) changes_.Mark(set);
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
      if (measured_.metrics[m].denominator) {
        first_prompt_denominators_[m].push_back(values.denominators[m]);
      }
    }
  }
  AccumulateEstimates(set, values.estimates);
  WriteAnswers(set, values.distribution);
  WriteSelections(set, values.selections);
  distances_.Add(set, values.weights);
  if (positions_) positions_->Add(set);
}

void Measurer::SeenValues::Add(double value) {
  only_zero_or_one = only_zero_or_one && (value == 0 || value == 1);
  from_zero_to_one = from_zero_to_one && value >= 0 && value <= 1;
}

void Measurer::AccumulateMetrics(const SetValues& values) {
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
  const size_t failed = std::ranges::count(samples, Finish::kFailed, &Sample::finish);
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
    if (per_repeat_) {
      per_repeat_->Row(
          cell_, {CsvField(set.prompt_id), std::to_string(set.repeat), CsvField(estimate.quantity),
                  EstimatorName(estimate.estimator), CsvNumber(estimate.value)});
    }
  }
}

void Measurer::WriteAnswers(const SavedSet& set, const AnswerDistribution& distribution) {
  for (const AnswerProbability& answer : distribution.answers) {
    std::string_view correct;
    if (set.marks.can_be_right && plan_.marks_answers()) {
      correct = set.marks.correct[answer.first_sample] > 0 ? "true" : "false";
    }
    answers_.value().Row(
        set.cell, {CsvField(set.prompt_id), std::to_string(set.repeat), CsvField(answer.answer),
                   CsvNumber(answer.estimate), CsvNumber(answer.lower_bound),
                   CsvNumber(answer.upper_bound), correct});
  }
}

void Measurer::WriteSelections(const SavedSet& set, std::span<const Selection> selections) {
  for (size_t s = 0; s < selections.size(); ++s) {
    const std::optional<size_t> chosen = selections[s].sample;
    // emplace() keeps the value of a setting that has one of these names.
    Json record = CellFields(design_, set.cell);
    record.emplace("prompt_id", set.prompt_id);
    record.emplace("repeat", set.repeat);
    record.emplace("selector", plan_.selectors[s].name);
    record.emplace("text", chosen ? Json(set.result.samples[*chosen].text) : Json());
    record.emplace("answer", chosen ? AnswerToJson(set.marks.answers[*chosen]) : Json());
    record.emplace("correct", CorrectToJson(selections[s].correct));
    selected_.value().Write(DumpJson(record) + '\n');
  }
}

void Measurer::StartPrompt(const SavedSet& set, const SetValues& values) {
  prompt_ = RunningPrompt{set.prompt_id, set.prompt_hash};
  prompt_->metrics.resize(values.metrics.size());
  prompt_->denominators.resize(values.metrics.size());
  prompt_->skews.resize(values.metrics.size());
  for (const Estimate& estimate : values.estimates) {
    prompt_->estimates.push_back({estimate.quantity, estimate.estimator, {set.prompt_hash}});
  }
  prompt_ids_.try_emplace(set.prompt_hash, set.prompt_id);
}

void Measurer::WriteValue(size_t cell, const std::string& prompt_id, const MetricSpec& metric,
                          double value) {
  per_prompt_.Row(cell, {CsvField(prompt_id), CsvField(metric.name),
                         CsvNumber(metric.log_scale ? std::exp(value) : value)});
}

void Measurer::EndPrompt() {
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
  for (size_t m = 0; m < measured_.metrics.size(); ++m) {
    const MetricSpec& gain = measured_.metrics[m];
    const Moments& moments = prompt_->metrics[m];
    if (!gain.distinct_estimator || moments.n() == 0) continue;
    const Estimator estimator = distinct ? *gain.distinct_estimator : Estimator::kMean;
    measured_.cells[cell_].estimates[{gain.quantity, estimator}].push_back(
        {.prompt_hash = prompt_->hash, .moments = moments, .exact = false});
  }
}

void Measurer::EndCell() {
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
void Measurer::AddDistances() {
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
void Measurer::AddFailures(size_t m) {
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

Measured Measurer::Finish() {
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

  per_prompt_.Commit();
  estimates_.Commit();
  if (answers_) answers_->Commit();
  if (selected_) selected_->Commit();
  if (positions_) positions_->Commit();
  if (per_repeat_) per_repeat_->Commit();
  return std::move(measured_);
}

}  // namespace decodelab
