// What a user should know of a record that becomes a chat.
#pragma once

#include <map>
#include <string>

#include "decodelab/prompts/prompt_format.h"
#include "decodelab/prompts/prompts.h"

namespace decodelab {

// Warnings by their kind, so that each can be given once. `prompt` is not yet made into a chat.
std::map<std::string, std::string> RecordWarnings(const Prompt& prompt, const PromptFormat& format);

}  // namespace decodelab
