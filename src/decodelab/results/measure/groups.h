// The groups of prompts that `by` makes: one for each value of a field.
#pragma once

#include <span>
#include <string>

#include "decodelab/api/prompt.h"
#include "decodelab/experiment/cell.h"

namespace decodelab {

// The prompt's value of the field. It is empty if the record has none.
std::string GroupOf(const PromptInfo& prompt, const std::string& field);

// Refuses a field that no record has, or that has too many values.
void CheckFieldOfGroups(const std::string& field, const Design& design,
                        std::span<const PromptInfo> prompts);

}  // namespace decodelab
