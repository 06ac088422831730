// The value of `prompts`: a file, or a list in the experiment.
#pragma once

#include <string>
#include <vector>

#include "decodelab/experiment/yaml.h"
#include "decodelab/prompts/prompts.h"

namespace decodelab {

// `source` is a path or a list. `limit` is 0 for all.
std::vector<Prompt> ReadPrompts(const Yaml& source, const std::string& field, size_t limit);

}  // namespace decodelab
