// Writes answers.csv and selected.jsonl, as the sets stream past.
#pragma once

#include <optional>

#include "decodelab/results/measure/table_writer.h"
#include "decodelab/results/measure/task_result.h"

namespace decodelab {

// Each file is written only if the plan has something for it.
class TaskTables {
 public:
  TaskTables(const fs::path& folder, const Design& design, const TaskPlan& plan);

  void Add(const SavedSet& set, const TaskResult& result);
  void Commit();

 private:
  void AddAnswer(const SavedSet& set, const AnswerProbability& answer);
  void AddSelection(const SavedSet& set, const Selector& selector, const Selection& selection);

  const Design& design_;
  const TaskPlan& plan_;
  std::optional<TableWriter> answers_;
  std::optional<AtomicFile> selected_;
};

}  // namespace decodelab
