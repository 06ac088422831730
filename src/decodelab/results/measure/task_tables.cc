#include "decodelab/results/measure/task_tables.h"

#include "decodelab/results/measure/table_writer.h"
#include "decodelab/results/store/samples_file.h"

namespace decodelab {

TaskTables::TaskTables(const fs::path& folder, const Design& design, const TaskPlan& plan)
    : design_(design), plan_(plan) {
  if (plan.reader) {
    answers_.emplace(folder / "answers.csv", design,
                     Strings{"prompt_id", "repeat", "answer", "estimate", "lower_bound",
                             "upper_bound", "correct"});
  }
  if (!plan.selectors.empty()) selected_.emplace(folder / "selected.jsonl");
}

void TaskTables::Add(const SavedSet& set, const TaskResult& result) {
  for (const AnswerProbability& answer : result.distribution.answers) AddAnswer(set, answer);
  for (size_t s = 0; s < result.selections.size(); ++s) {
    AddSelection(set, plan_.selectors[s], result.selections[s]);
  }
}

void TaskTables::AddAnswer(const SavedSet& set, const AnswerProbability& answer) {
  std::string_view correct;
  if (set.marks.can_be_right && plan_.marks_answers()) {
    correct = set.marks.correct[answer.first_sample] > 0 ? "true" : "false";
  }
  answers_.value().Row(
      set.cell, {CsvField(set.prompt_id), std::to_string(set.repeat), CsvField(answer.answer),
                 CsvNumber(answer.estimate), CsvNumber(answer.lower_bound),
                 CsvNumber(answer.upper_bound), correct});
}

void TaskTables::AddSelection(const SavedSet& set, const Selector& selector,
                              const Selection& selection) {
  const std::optional<size_t> chosen = selection.sample;
  // A user's own setting may have one of these names, and keeps it.
  Json record = CellFields(design_, set.cell);
  record.emplace("prompt_id", set.prompt_id);
  record.emplace("repeat", set.repeat);
  record.emplace("selector", selector.name);
  record.emplace("text", chosen ? Json(set.result.samples[*chosen].text) : Json());
  record.emplace("answer", chosen ? AnswerToJson(set.marks.answers[*chosen]) : Json());
  record.emplace("correct", CorrectToJson(selection.correct));
  selected_.value().Write(DumpJson(record) + '\n');
}

void TaskTables::Commit() {
  if (answers_) answers_->Commit();
  if (selected_) selected_->Commit();
}

}  // namespace decodelab
