#include "decodelab/experiment/prompts/messages.h"

#include <set>

#include "decodelab/api/pattern.h"
#include "decodelab/base/strings.h"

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

Json ReadMessages(const Record& record, std::string_view name) {
  Json messages = ReadStructuredField(record, name);
  if (messages.empty()) {
    Refuse("{}: {} is empty; give it a message, or remove the record", record.place, name);
  }
  for (size_t i = 0; i < messages.size(); ++i) {
    CheckMessage(messages[i], fmt::format("{}: message {}", record.place, i + 1));
  }
  return messages;
}

}  // namespace

bool IsListAsText(const Json& value) {
  static const Pattern kStart(R"(^\s*\[\s*\{)", "");
  return value.is_string() && kStart.FoundIn(value.get_ref<const std::string&>());
}

bool IsConversationAsText(const Json& value) {
  static const Pattern kRole(R"(['"]role['"]\s*:)", "");
  return IsListAsText(value) && kRole.FoundIn(value.get_ref<const std::string&>());
}

Json ReadStructuredField(const Record& record, std::string_view name) {
  const Json& value = *record.Find(name);
  if (!value.is_string()) return value;
  const bool is_mapping = Trim(value.get_ref<const std::string&>()).starts_with('{');
  const std::string place = fmt::format("{}: {} is not a {} in JSON", record.place, name,
                                        is_mapping ? "mapping" : "list");
  try {
    return ParseJson(PythonListToJson(value.get<std::string>()), place);
  } catch (const UserError& error) {
    // A list that came from Parquet is a NumPy array, which is printed without commas.
    Refuse("{}; {}", error.what(), kSaveAsJsonLines);
  }
}

bool HoldsConversation(const Record& record, const std::string& name) {
  if (!record.Find(name)->is_array()) return false;
  if (record.Has(name + ".0.role")) return true;
  if (record.Has(name + ".0.from") && record.Has(name + ".0.value")) {
    Refuse(R"({0}: the messages in {1} have "from" and "value"; write each like )"
           R"({{"role": "user", "content": "Hello"}}, or take the first as the prompt with )"
           "`prompt_field: {1}.0.value`",
           record.place, name);
  }
  return false;
}

void SaveConversation(const Record& record, const std::string& name, Json& saved) {
  Json messages = ReadMessages(record, name);
  if (const auto shadow = saved.find(record.KeyOf("messages")); shadow != saved.end()) {
    Json value = std::move(*shadow);
    saved.erase(shadow);
    saved.emplace("record_messages", std::move(value));
  }
  const Json* tools = record.Find("tools");
  if (tools != nullptr && (tools->is_array() || IsListAsText(*tools) || *tools == Json("[]"))) {
    if (const std::string key = record.KeyOf("tools"); key != "tools") saved.erase(key);
    saved["tools"] = ReadStructuredField(record, "tools");
  }
  saved["messages"] = std::move(messages);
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
