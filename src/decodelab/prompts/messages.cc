#include "decodelab/prompts/messages.h"

#include <set>

namespace decodelab {
namespace {

void CheckMessage(Json& message, const std::string& place) {
  const auto has = [&](const char* name) {
    return message.contains(name) && !message[name].is_null();
  };
  // A message that calls a tool need say nothing.
  if (!has("role") || !message["role"].is_string() || (!has("content") && !has("tool_calls"))) {
    Refuse(R"({} is {:.60}; write each like {{"role": "user", "content": "Hello"}})", place,
           DumpJson(message));
  }
  // In YAML, an answer such as 42 has no quotes.
  if (has("content") && (message["content"].is_number() || message["content"].is_boolean())) {
    message["content"] = DumpJson(message["content"]);
  }
}

}  // namespace

Json ReadMessages(const Record& record, std::string_view name) {
  Json messages = *record.Find(name);
  if (messages.is_string()) {
    const std::string place = fmt::format("{}: {} is not a list in JSON", record.place, name);
    messages = ParseJson(PythonListToJson(messages.get<std::string>()), place);
  }
  if (messages.empty()) {
    Refuse("{}: {} is empty; give it a message, or remove the record", record.place, name);
  }
  for (size_t i = 0; i < messages.size(); ++i) {
    CheckMessage(messages[i], fmt::format("{}: message {}", record.place, i + 1));
  }
  return messages;
}

std::string FindUnusualRole(const Json& messages) {
  static const std::set<std::string> kUsualRoles{"system", "user",    "assistant",
                                                 "tool",   "ipython", "developer"};
  for (const Json& message : messages) {
    std::string role = message.at("role");
    if (!kUsualRoles.contains(role)) return role;
  }
  return "";
}

bool EndsWithAssistant(const Json& messages) { return messages.back().at("role") == "assistant"; }

}  // namespace decodelab
