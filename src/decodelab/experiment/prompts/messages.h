// A conversation in a record: a list of messages, each with a role and a content.
#pragma once

#include <map>
#include <string>
#include <string_view>

#include "decodelab/experiment/prompts/prompt_format.h"
#include "decodelab/experiment/prompts/record.h"

namespace decodelab {

// Whether `value` is text that starts as a list of objects does, in JSON or as Python prints it.
bool IsListAsText(const Json& value);
// Whether it is such text, and has a role in it.
bool IsConversationAsText(const Json& value);

// Whether the field `name` is a list of messages. ShareGPT's form of one is refused.
bool HoldsConversation(const Record& record, const std::string& name);

// Checks the list in the field `name`, and puts it in `saved` as `messages`. The record's tools go
// there as `tools`. A table's cell may hold either as JSON or as Python prints it.
void SaveConversation(const Record& record, const std::string& name, Json& saved);

// Whether the model is to continue the last message, and not to answer it.
bool EndsWithAssistant(const Json& messages);

// What a chat template is given for one record.
struct Conversation {
  Json messages = Json::array();
  Json tools{};  // Null, or a list that takes the place of the variable of that name.
  Json variables = Json::object();                // The record's own, which join the cell's.
  std::map<std::string, std::string> warnings{};  // By their kind, so that each can be given once.
};

// Gathers a record's messages or text, its system message, its tools and its variables. `prompt`
// has been through any template, and is not yet made into a chat.
Conversation ReadConversation(const Prompt& prompt, const PromptFormat& format);

}  // namespace decodelab
