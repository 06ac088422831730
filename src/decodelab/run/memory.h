// What a plan needs of the limit on memory.
#pragma once

#include <vector>

#include "decodelab/run/plan.h"

namespace decodelab {

// A budget for each model. A plan that cannot fit is refused, with the cause.
// `kept_result_bytes` is for a caller that keeps the sets as they end, instead of saving them.
std::vector<Budget> PlanMemory(const Plan& plan, int64_t kept_result_bytes = 0);

}  // namespace decodelab
