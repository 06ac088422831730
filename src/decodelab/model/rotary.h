// Rotary position embeddings, from their settings in config.json.
#pragma once

#include <string>

#include "decodelab/model/architecture.h"
#include "decodelab/model/config.h"

namespace decodelab {

// The settings as newer files give them in `rope_parameters`. Older files have `rope_scaling`, and
// keys such as `rope_theta` at the top.
ModelConfig RopeSettings(const ModelConfig& config);
// `rope_type`, which the oldest files call `type`.
std::string RopeType(const ModelConfig& rope);

// Gives every layer the rotation that `rope` describes. Some kinds lower the context too.
void RotateAllLayers(const ModelConfig& rope, Architecture& architecture);
// The same rotation, for a family whose layers differ.
Rotary ReadRotary(const ModelConfig& rope, Architecture& architecture);

}  // namespace decodelab
