#include "decodelab/results/measure/measure.h"

#include <algorithm>

#include "decodelab/base/system/thread_pool.h"
#include "decodelab/base/values.h"
#include "decodelab/results/measure/forks.h"
#include "decodelab/results/measure/groups.h"
#include "decodelab/results/store/samples_file.h"

namespace decodelab {
namespace {

std::string_view CsvTruth(double correct) {
  if (std::isnan(correct)) return "";
  return correct > 0 ? "true" : "false";
}

// The records that lack the field come last.
Strings InOrder(Strings values) {
  const auto is_number = [](const std::string& value) {
    return value.empty() || ParseNumber(value);
  };
  const bool are_numbers = std::ranges::all_of(values, is_number);
  std::ranges::stable_sort(values, {}, [&](const std::string& value) {
    return std::pair(value.empty(), are_numbers ? ParseNumber(value) : std::nullopt);
  });
  return values;
}

}  // namespace

Measurer::Measurer(const fs::path& folder, const Design& design, const TaskPlan& plan, int threads)
    : design_(design),
      plan_(plan),
      threads_(threads),
      prompt_tables_{{folder / "per_prompt.csv", design, {"prompt_id", "metric", "value"}},
                     {folder / "estimates.csv",
                      design,
                      {"prompt_id", "quantity", "estimator", "mean", "sd", "n"}}},
      all_(design, plan, &prompt_tables_),
      groups_(plan.by.size()),
      changes_(folder, plan) {
  if (design.HasRepeats()) {
    per_repeat_.emplace(folder / "estimates_per_repeat.csv", design,
                        Strings{"prompt_id", "repeat", "quantity", "estimator", "value"});
  }
  if (plan.reader) {
    answers_.emplace(folder / "answers.csv", design,
                     Strings{"prompt_id", "repeat", "answer", "estimate", "lower_bound",
                             "upper_bound", "correct"});
  }
  if (plan.has_forks) {
    forks_.emplace(folder / "forks.csv", design,
                   Strings{"prompt_id", "repeat", "position", "answer", "estimate", "correct"});
  }
  if (!plan.selectors.empty()) selected_.emplace(folder / "selected.jsonl");
  if (plan.compares) positions_.emplace(folder / "positions.jsonl", design);
}

SetValues Measurer::Measure(const SavedSet& saved) const {
  MeasuredSet set(saved, design_.cells[saved.cell], plan_);
  SetValues values;
  for (const MetricSpec& metric : all_.metrics()) {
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
  for (SavedSet& set : sets) {
    if (plan_.cells[set.cell].forks) CollapseForks(set);
    changes_.Mark(set);
  }
  std::vector<SetValues> values(sets.size());
  ParallelFor(threads_, sets.size(), [&](size_t i) { values[i] = Measure(sets[i]); });
  for (size_t i = 0; i < sets.size(); ++i) {
    all_.Add(sets[i], values[i]);
    AddToGroups(sets[i], values[i]);
    if (per_repeat_) WriteEstimates(sets[i], values[i].estimates);
    WriteAnswers(sets[i], values[i].distribution);
    WriteForks(sets[i]);
    WriteSelections(sets[i], values[i].selections);
    if (positions_) positions_->Add(sets[i]);
  }
}

void Measurer::AddToGroups(const SavedSet& set, const SetValues& values) {
  for (size_t f = 0; f < groups_.size(); ++f) {
    const std::string value = GroupOf(set.prompt(), plan_.by[f]);
    const auto [group, is_new] =
        groups_[f].accumulators.try_emplace(value, design_, plan_, nullptr);
    if (is_new) groups_[f].values.push_back(value);
    group->second.Add(set, values);
  }
}

void Measurer::WriteEstimates(const SavedSet& set, std::span<const Estimate> estimates) {
  for (const Estimate& estimate : estimates) {
    per_repeat_.value().Row(
        set.cell, {CsvField(set.prompt_id), std::to_string(set.repeat), CsvField(estimate.quantity),
                   EstimatorName(estimate.estimator), CsvNumber(estimate.value)});
  }
}

void Measurer::WriteForks(const SavedSet& set) {
  for (const Fork& fork : set.marks.forks) {
    for (const Fork::Outcome& outcome : fork.outcomes) {
      forks_.value().Row(set.cell,
                         {CsvField(set.prompt_id), std::to_string(set.repeat),
                          std::to_string(fork.position), CsvField(outcome.answer.value_or("")),
                          CsvNumber(outcome.share), CsvTruth(outcome.correct)});
    }
  }
}

void Measurer::WriteAnswers(const SavedSet& set, const AnswerDistribution& distribution) {
  for (const AnswerProbability& answer : distribution.answers) {
    std::string_view correct;
    if (plan_.marks_answers()) correct = CsvTruth(set.marks.correct[answer.first_sample]);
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

Measurements Measurer::Finish() {
  Measurements measurements{all_.Finish(), {}};
  for (GroupsOfField& field : groups_) {
    std::vector<Group>& groups = measurements.groups.emplace_back();
    for (const std::string& value : InOrder(field.values)) {
      groups.push_back({value, field.accumulators.at(value).Finish()});
    }
  }
  prompt_tables_.values.Commit();
  prompt_tables_.estimates.Commit();
  if (answers_) answers_->Commit();
  if (forks_) forks_->Commit();
  if (selected_) selected_->Commit();
  if (positions_) positions_->Commit();
  if (per_repeat_) per_repeat_->Commit();
  return measurements;
}

}  // namespace decodelab
