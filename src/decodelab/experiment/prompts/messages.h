// A conversation in a record: a list of messages, each with a role and a content.
#pragma once

#include <string_view>

#include "decodelab/experiment/prompts/record.h"

namespace decodelab {

// Whether `value` is text that starts as a list of objects does, in JSON or as Python prints it.
bool IsListAsText(const Json& value);
// Whether it is such text, and has a role in it.
bool IsConversationAsText(const Json& value);

// Whether the field `name` is a list of messages. ShareGPT's form of one is refused.
bool HoldsConversation(const Record& record, const std::string& name);

// The value of the field `name`. A table's cell may hold it as JSON or as Python prints it.
Json ReadStructuredField(const Record& record, std::string_view name);

// Puts the list in the field `name`, checked, in `saved` as `messages`, and the record's list of
// tools as `tools`. A table's cell may hold either as JSON or as Python prints it.
void SaveConversation(const Record& record, const std::string& name, Json& saved);

// The first role in `messages` that chat templates do not usually know, or "".
std::string FindUnusualRole(const Json& messages);

// Whether the model is to continue the last message, and not to answer it.
bool EndsWithAssistant(const Json& messages);

}  // namespace decodelab
