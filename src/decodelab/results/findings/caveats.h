// What the tables leave out: empty sets, failures, and prompts that could not be paired.
#pragma once

#include "decodelab/results/compare/compare.h"
#include "decodelab/results/findings/naming.h"

namespace decodelab {

// Each is the text of a warning.
Strings FindCaveats(const Design& design, const Measured& measured, const Summary& summary,
                    const Naming& naming);

}  // namespace decodelab
