// The built-in constraint: `constraint` and `forbid`.
#pragma once

#include "decodelab/api/constraint.h"
#include "decodelab/decoding/constraints/pattern_source.h"

namespace decodelab {

// It has both settings, since whether a text can still be completed depends on the two together.
Constraint PatternConstraint();
// The first state for a pattern that another constraint has made from its setting `key`. The
// pattern names no field, and that constraint sets `ends_in_time`.
ConstraintState::Pointer StartOfPattern(const std::string& key, std::string pattern,
                                        const ConstraintContext& context);

}  // namespace decodelab
