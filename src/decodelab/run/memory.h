// What a plan needs of the limit on memory.
#pragma once

#include <vector>

#include "decodelab/run/plan.h"

namespace decodelab {

// A budget for each model. A plan that cannot fit is refused, with the cause.
std::vector<Budget> PlanMemory(const Plan& plan);

}  // namespace decodelab
