// The part of planning that is about constraints.
#pragma once

#include "decodelab/run/plan.h"

namespace decodelab {

// Gives each prompt the fields that constraints read, and starts every constraint once, so that one
// that cannot be met is refused before any decoding. A cell that masks before it truncates loses
// its estimator of the normalizer.
void PlanTargets(Plan& plan, const Registry& registry);

}  // namespace decodelab
