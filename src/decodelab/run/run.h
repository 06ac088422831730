// Runs what is left of an experiment into its folder.
#pragma once

#include <string>

#include "decodelab/base/system/log.h"
#include "decodelab/results/measure/task_plan.h"
#include "decodelab/results/store/folder.h"
#include "decodelab/run/request.h"

namespace decodelab {

// What `run`, `plan` and `submit` have in common: all the checks, which write nothing.
struct Prepared {
  Prepared(const RunRequest& request, const Keys& keys);

  // Makes the folder describe this experiment. Needs its lock.
  void Claim() const;

  // Those of the task follow from the options of the analysis, so they are not saved with the rest.
  Warnings task_warnings;
  Warnings planning_warnings;
  ResultsFolder folder;
  Plan plan;
  TaskPlan task;

 private:
  Prepared(Experiment experiment, const RunRequest& request, const Keys& keys);

  void CheckFolderIsFree() const;

  bool folder_was_named_;
};

// Returns what to print.
std::string Run(const Prepared& prepared, const RunRequest& request, const Keys& keys);

}  // namespace decodelab
