// Turns a prefix that a strategy has returned into a sample.
#pragma once

#include <string>

#include "decodelab/decoding/engine/generation_config.h"

namespace decodelab {

Sample ToSample(const Prefix& prefix, std::string text, const GenerationConfig& config);

}  // namespace decodelab
