// Runs what is left of an experiment into its folder.
#pragma once

#include <string>

#include "decodelab/base/system/log.h"
#include "decodelab/results/measure/task_plan.h"
#include "decodelab/results/store/folder.h"
#include "decodelab/run/request.h"

namespace decodelab {

// An experiment that has passed all the checks of `run`, `plan` and `submit`. They write nothing.
struct Prepared {
  Prepared(const RunRequest& request, const Keys& keys);

  // Makes the folder describe this experiment. Needs its lock.
  void Claim() const;

  // Each analysis finds the task's warnings anew, so only those of planning are saved.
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
