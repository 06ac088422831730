// The built-in constraint: `constraint` and `forbid`.
#pragma once

#include "decodelab/api/constraint.h"
#include "decodelab/decoding/constraints/pattern_source.h"

namespace decodelab {

// It has both settings, since whether a text can still be completed depends on the two together.
Constraint PatternConstraint();
// The first state for a pattern that another constraint has made, and that names no field.
ConstraintState::Pointer StartOfPattern(PatternSource source, const ConstraintContext& context);

}  // namespace decodelab
