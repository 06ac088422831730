// Values on their way to and from Python. Whatever has a shape of its own travels as JSON text.
#pragma once

#include <span>

#include "decodelab/api/prompt.h"
#include "decodelab/base/json.h"
#include "decodelab/experiment/yaml.h"
#include "python/extension/call.h"

namespace decodelab {

// Each node's place is its path, such as sweep.temperature[2]; that of the whole is `name`.
Yaml MappingFromJson(const std::string& json, const std::string& name);

nb::bytes ToBytes(std::string_view bytes);
nb::dict ToDict(const Settings& settings);
// A NumPy array with a copy of the row.
nb::object ToArray(std::span<const float> row);
// A dict of such arrays, by the names of `others`.
nb::dict ToArrays(const OtherRows& rows);
// Copies any sequence of numbers. Another length raises ValueError.
void CopyFromArray(nb::handle array, std::span<float> row);

// With the attributes of a decodelab.Prompt.
Json PromptToJson(const PromptInfo& prompt);

}  // namespace decodelab
