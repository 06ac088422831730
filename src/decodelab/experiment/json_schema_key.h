// The value of the key `json_schema`.
#pragma once

#include <filesystem>
#include <string>

#include "decodelab/experiment/yaml.h"

namespace decodelab {

// `node` is a mapping, the text of a JSON object, or the path of a file from `base`. The result is
// the same JSON in each case, or empty if the node is.
std::string ReadJsonSchema(const Yaml& node, const std::filesystem::path& base);

}  // namespace decodelab
