// The JSON that a piece of YAML stands for.
#pragma once

#include "decodelab/base/json.h"
#include "decodelab/experiment/yaml.h"

namespace decodelab {

// A plain scalar is a number or a boolean only if JSON spells it the same, so 007 and 1e3 are text.
Json YamlToJson(const Yaml& node);

}  // namespace decodelab
