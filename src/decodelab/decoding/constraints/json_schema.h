// The constraint `json_schema`. Python's outlines-core turns a schema into a pattern, which then
// runs on our own automaton.
#pragma once

#include "decodelab/api/constraint.h"

namespace decodelab {

Constraint JsonSchemaConstraint();

// A user's constraint may have replaced ours, with a value of any type.
bool HasJsonSchema(const Settings& cell);

}  // namespace decodelab
