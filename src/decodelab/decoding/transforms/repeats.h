// The transforms that subtract from the logits of tokens that would repeat something.
#pragma once

#include "decodelab/api/registry.h"

namespace decodelab {

Transform PresencePenalty();
Transform FrequencyPenalty();
Transform DryPenalty();

}  // namespace decodelab
