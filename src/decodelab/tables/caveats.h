// What the tables leave out: empty sets, failures, and prompts that could not be paired.
#pragma once

#include "decodelab/tables/compare.h"
#include "decodelab/tables/naming.h"

namespace decodelab {

// Each is the text of a warning.
Strings FindCaveats(const Design& design, const Measured& measured, const Summary& summary,
                    const Naming& naming);

}  // namespace decodelab
