// The part of a TaskPlan that says how answers are read, and the checks on the references.
#pragma once

#include "decodelab/results/measure/task_plan.h"

namespace decodelab {

// Sets the plan's reader, and the fields that go with it.
void PlanAnswers(const Design& design, std::span<const PromptInfo> prompts,
                 const TaskOptions& options, TaskPlan& plan);

// A sentence for the findings that says what makes a sample right. Needs a plan that has marks.
std::string DescribeMarking(const TaskPlan& plan);

}  // namespace decodelab
