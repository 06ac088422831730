#include "decodelab/tables/measure.h"

#include <algorithm>

#include "decodelab/metrics/ngrams.h"
#include "decodelab/prompts/csv.h"
#include "decodelab/system/thread_pool.h"

namespace decodelab {

Measurer::Measurer(const fs::path& folder, const Design& design, std::vector<Metric> metrics,
                   const AnalysisOptions& options, int threads)
    : design_(design),
      words_(options.words),

      threads_(threads),
      measured_{std::move(metrics), {}},
      per_prompt_(folder / "per_prompt.csv", design, "prompt_id,metric,value"),
      estimates_(folder / "estimates.csv", design, "prompt_id,quantity,estimator,mean,sd,n"),
      corpus_(words_) {
  for (const auto& [name, pattern] : options.events) {
    events_.emplace_back(name, Pattern(pattern, "event " + name));
  }
  if (std::ranges::any_of(design.cells, [](const Cell& cell) { return cell.repeats > 1; })) {
    per_repeat_.emplace(folder / "estimates_per_repeat.csv", design,
                        "prompt_id,repeat,quantity,estimator,value");
  }
  by_repeat_.values.resize(measured_.metrics.size());
  measured_.cells.assign(design.cells.size(), by_repeat_);
}

Measurer::SetValues Measurer::Measure(const SavedSet& saved) const {
  const Cell& plan = design_.cells[saved.cell];
  const std::vector<Sample>& samples = saved.result.samples;
  const SampleSet set{samples, saved.references, CountNgrams(UnitsOf(samples, words_)),
                      plan.vocabulary, saved.result.model_rows};
  SetValues values;
  for (const Metric& metric : measured_.metrics) {
    const double value = metric.compute(set).value_or(NAN);
    values.metrics.push_back(std::isfinite(value) ? value : NAN);
  }
  const size_t requested = design_.cells[saved.cell].columns.Get(option::kSamples);
  values.estimates = EstimateAll(set, requested, plan.estimators, events_);
  return values;
}

void Measurer::Add(std::span<const SavedSet> sets) {
  std::vector<SetValues> values(sets.size());
  ParallelFor(threads_, sets.size(), [&](size_t i) { values[i] = Measure(sets[i]); });
  for (size_t i = 0; i < sets.size(); ++i) Accumulate(sets[i], values[i]);
}

void Measurer::Accumulate(const SavedSet& set, const SetValues& values) {
  if (set.cell != cell_) EndCell();
  if (set.prompt_id != prompt_) EndPrompt();
  corpus_.Add(set.result.samples, !prompt_);
  cell_ = set.cell;
  prompt_ = set.prompt_id;
  CellValues& cell = measured_.cells[cell_];
  const Value* requested = design_.cells[cell_].columns.Find("samples");
  if (requested != nullptr && std::ssize(set.result.samples) < std::get<int64_t>(*requested)) {
    ++cell.short_sets;
  }

  metric_moments_.resize(values.metrics.size());
  if (cell.prompts == 0) by_repeat_.units.push_back(-1 - static_cast<int64_t>(set.repeat));
  for (size_t m = 0; m < values.metrics.size(); ++m) {
    if (!std::isnan(values.metrics[m])) metric_moments_[m].Add(values.metrics[m]);
    if (cell.prompts == 0) by_repeat_.values[m].push_back(values.metrics[m]);
  }
  // Every repeat of a prompt has the same estimates, in the same order.
  for (size_t e = 0; e < values.estimates.size(); ++e) {
    const Estimate& estimate = values.estimates[e];
    if (e == estimate_moments_.size()) {
      estimate_moments_.emplace_back(CsvField(estimate.quantity) + ',' + estimate.estimator,
                                     Moments());
    }
    estimate_moments_[e].second.Add(estimate.value);
    if (!per_repeat_) continue;
    per_repeat_->Row(cell_, fmt::format("{},{},{},{}", CsvField(set.prompt_id), set.repeat,
                                        estimate_moments_[e].first, CsvNumber(estimate.value)));
  }
}

void Measurer::EndPrompt() {
  if (!prompt_) return;
  CellValues& cell = measured_.cells[cell_];
  const std::string id = CsvField(*prompt_);
  ++cell.prompts;
  cell.units.push_back(prompt_numbers_.try_emplace(*prompt_, prompt_numbers_.size()).first->second);
  for (size_t m = 0; m < measured_.metrics.size(); ++m) {
    const Metric& metric = measured_.metrics[m];
    const double mean = metric_moments_[m].mean();
    cell.values[m].push_back(mean);
    if (std::isnan(mean)) continue;
    per_prompt_.Row(cell_, fmt::format("{},{},{}", id, metric.name,
                                       CsvNumber(metric.log_scale ? std::exp(mean) : mean)));
  }
  for (const auto& [names, moments] : estimate_moments_) {
    estimates_.Row(cell_, fmt::format("{},{},{},{},{}", id, names, CsvNumber(moments.mean()),
                                      CsvNumber(moments.sd()), moments.n()));
  }
  metric_moments_.clear();
  estimate_moments_.clear();
  prompt_.reset();
}

void Measurer::EndCell() {
  EndPrompt();
  CellValues& cell = measured_.cells.at(cell_);
  if (cell.prompts == 1) {
    cell.units = by_repeat_.units;
    cell.values = by_repeat_.values;
  }
  if (cell.prompts > 0) cell.whole = corpus_.Values();
  corpus_ = Corpus(words_);
  by_repeat_.units.clear();
  for (std::vector<double>& values : by_repeat_.values) values.clear();
}

Measured Measurer::Finish() {
  EndCell();
  per_prompt_.Commit();
  estimates_.Commit();
  if (per_repeat_) per_repeat_->Commit();
  return std::move(measured_);
}

}  // namespace decodelab
