// A conversation in a record: a list of messages, each with a role and a content.
#pragma once

#include <string_view>

#include "decodelab/prompts/record.h"

namespace decodelab {

// The list in the field `name`, checked. A table's cell may hold it as JSON or as Python prints it.
Json ReadMessages(const Record& record, std::string_view name);

// The first role in `messages` that chat templates do not usually know, or "".
std::string FindUnusualRole(const Json& messages);

// Whether the model is to continue the last message, and not to answer it.
bool EndsWithAssistant(const Json& messages);

}  // namespace decodelab
