// A prompt as the store keeps it.
#pragma once

#include "decodelab/base/json.h"
#include "decodelab/experiment/prompts/prompts.h"

namespace decodelab {

// The references of a saved record: one text, or a list.
Strings ReferencesFromJson(const Json& record);
// The inverse of Prompt::ToJsonLine. The rules for users' files play no part, so a change to them
// cannot change the keys of stored sets.
Prompt PromptFromJson(Json record);

}  // namespace decodelab
