// What a chat template is given for one record.
#pragma once

#include <map>
#include <string>

#include "decodelab/experiment/prompts/prompt_format.h"
#include "decodelab/experiment/prompts/prompts.h"

namespace decodelab {

struct Conversation {
  Json messages = Json::array();
  Json tools{};  // Null, or a list that takes the place of the variable of that name.
  Json variables = Json::object();                // The record's own, beside the cell's.
  std::map<std::string, std::string> warnings{};  // By their kind, so that each can be given once.
};

// Gathers a record's messages or text, its system message, its tools and its variables. `prompt`
// has been through any template, and is not yet made into a chat.
Conversation ReadConversation(const Prompt& prompt, const PromptFormat& format);

}  // namespace decodelab
