// The built-in constraint: `constraint` and `forbid`.
#pragma once

#include "decodelab/api/constraint.h"

namespace decodelab {

// It has both settings, since whether a text can still be completed depends on the two together.
Constraint PatternConstraint();

}  // namespace decodelab
