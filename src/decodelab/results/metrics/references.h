// Matching texts with a prompt's references.
#pragma once

#include <optional>
#include <string_view>

#include "decodelab/api/metric.h"

namespace decodelab {

// Whether it is empty, or only spaces. Every text starts with such a reference, so it is ignored.
bool IsBlankReference(std::string_view reference);
// Whether the set has a reference that is not blank.
bool HasReferences(const SampleSet& set);

// 1 if some text starts with a reference, as a whole word or number. Undefined without references.
std::optional<double> HitRate(const SampleSet& set);

}  // namespace decodelab
