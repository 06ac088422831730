// Measures sets as they stream past. It writes the tables that are by set or by prompt, and gathers
// the values of all prompts, and of each group of `by`.
#pragma once

#include <map>
#include <optional>

#include "decodelab/results/measure/accumulator.h"
#include "decodelab/results/measure/catalog.h"
#include "decodelab/results/measure/changes.h"
#include "decodelab/results/measure/positions.h"

namespace decodelab {

// The prompts that have one value of a field, measured as if there were no others.
struct Group {
  std::string value;
  Measured measured;
};

struct Measurements {
  Measured all;
  // For each field of `by`. Numbers are in their order, and other values in that of the prompts.
  std::vector<std::vector<Group>> groups;
};

class Measurer {
 public:
  Measurer(const fs::path& folder, const Design& design, const TaskPlan& plan, int threads);

  // Sets come with their marks: by cell, then prompt, then repeat.
  void Add(std::span<SavedSet> sets);
  Measurements Finish();

 private:
  struct GroupsOfField {
    Strings values;  // As they first came.
    std::map<std::string, Accumulator> accumulators;
  };

  [[nodiscard]] SetValues Measure(const SavedSet& set) const;
  void AddToGroups(const SavedSet& set, const SetValues& values);
  void WriteEstimates(const SavedSet& set, std::span<const Estimate> estimates);
  void WriteAnswers(const SavedSet& set, const AnswerDistribution& distribution);
  void WriteForks(const SavedSet& set);
  void WriteSelections(const SavedSet& set, std::span<const Selection> selections);

  const Design& design_;
  const TaskPlan& plan_;
  int threads_;
  PromptTables prompt_tables_;
  Accumulator all_;
  std::vector<GroupsOfField> groups_;  // As TaskPlan::by.
  ChangeMarker changes_;
  std::optional<PositionList> positions_;  // Only under compare_with.
  std::optional<TableWriter> per_repeat_;  // Only if some cell has several repeats.
  std::optional<TableWriter> answers_;     // Only if answers are read.
  std::optional<TableWriter> forks_;       // Only if some cell forks.
  std::optional<AtomicFile> selected_;     // Only if there are selectors.
};

}  // namespace decodelab
