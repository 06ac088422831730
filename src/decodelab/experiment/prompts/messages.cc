#include "decodelab/experiment/prompts/messages.h"

#include <set>

#include "decodelab/api/pattern.h"
#include "decodelab/base/strings.h"
#include "decodelab/experiment/prompts/prompt_template.h"

namespace decodelab {
namespace {

// The value of a field, which a table's cell may hold as JSON or as Python prints it.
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

void CheckMessage(Json& message, const std::string& place) {
  const auto has = [&](const char* name) {
    return message.contains(name) && !message[name].is_null();
  };
  // A message that calls a tool need say nothing.
  if (!has("role") || !message["role"].is_string() || (!has("content") && !has("tool_calls"))) {
    Refuse(R"({} is {:.60}; write each like {{"role": "user", "content": "Hello"}})", place,
           DumpJson(message));
  }
  // YAML reads an unquoted answer such as 42 as a number, but a template needs text.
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

// The first role that chat templates do not usually know, or "".
std::string FindUnusualRole(const Json& messages) {
  static const std::set<std::string> kUsualRoles{"system", "user",    "assistant",
                                                 "tool",   "ipython", "developer"};
  for (const Json& message : messages) {
    std::string role = message.at("role");
    if (!kUsualRoles.contains(role)) return role;
  }
  return "";
}

// The columns that `text` names in braces, in lower case. It need not be a valid template.
std::set<std::string> ColumnsInBraces(std::string_view text) {
  std::set<std::string> columns;
  for (size_t at = text.find('{'); at != std::string_view::npos; at = text.find('{', at + 1)) {
    const size_t end = text.find_first_of("{}.", at + 1);
    if (end == std::string_view::npos || text[end] == '{') continue;
    columns.insert(Lowercase(Trim(text.substr(at + 1, end - at - 1))));
  }
  return columns;
}

bool IsBlankField(const Json& value) {
  return value.is_string() ? Trim(value.get_ref<const std::string&>()).empty() : value.empty();
}

// The record without its blank fields, and without those that the template has put in the prompt.
Record FieldsLeftToSend(const Prompt& prompt, const PromptFormat& format) {
  std::set<std::string> in_template;
  for (const PromptTemplate parsed(format.prompt_template); const auto& field : parsed.fields()) {
    in_template.insert(Lowercase(Trim(field.substr(0, field.find('.')))));
  }
  const Json fields = ParseOwnJson(prompt.other_fields);
  Record record{Json::object(), fmt::format("prompt '{}'", prompt.id)};
  for (const auto& [key, value] : fields.get_ref<const Json::object_t&>()) {
    if (in_template.contains(Lowercase(Trim(key)))) continue;
    // As in transformers, a conversation's empty list of tools is not the same as none.
    const bool is_tools = prompt.form == Prompt::kMessages && key == "tools" && value.is_array();
    if (IsBlankField(value) && !is_tools) continue;
    record.fields[key] = value;
  }
  return record;
}

// A system message in the record wins over the one that the cell sets.
void AddSystemMessage(const Record& record, const std::string& of_cell, Conversation& chat) {
  Json& messages = chat.messages;
  const auto has_one = [&] { return messages[0].at("role") == "system"; };
  const auto is_sent = [&](const Json& content) {
    return messages[0].value("content", Json()) == content;
  };
  const auto add = [&](const Json& content) {
    messages.insert(messages.begin(), Json{{"role", "system"}, {"content", content}});
  };
  for (const char* name : {"system", "system_prompt"}) {
    const Json* value = record.Find(name);
    if (value == nullptr) continue;
    const Json content = value->is_array() ? *value : Json(record.Text(name).value());
    if (!has_one()) add(content);
    if (is_sent(content)) continue;
    Refuse("{} has a system message, and another one in its field `{}`; remove one of the two",
           record.place, name);
  }
  if (of_cell.empty()) return;
  if (!has_one()) add(of_cell);
  if (is_sent(of_cell)) return;
  chat.warnings["own system"] = fmt::format(
      "{} has a system message of its own. Such a conversation keeps it, and does not get the one "
      "in `system`",
      record.place);
}

// Beside a plain prompt, `tools` may be ordinary data, so only a list of objects is sent.
void AddTools(const Record& record, bool is_conversation, Conversation& chat) {
  const Json* tools = record.Find("tools");
  if (tools == nullptr || *tools == Json("[]")) return;
  const bool is_list = tools->is_array() && (is_conversation || tools->at(0).is_object());
  if (is_list || IsListAsText(*tools)) {
    chat.tools = ReadStructuredField(record, "tools");
    return;
  }
  chat.warnings["tools"] = fmt::format(
      "{} has a field `tools`, which does not reach the model; tools must be a list of objects",
      record.place);
}

void AddRecordVariables(const Record& record, const std::string& of_cell, Conversation& chat) {
  constexpr const char* kField = "chat_template_kwargs";
  if (!record.Has(kField)) return;
  const Json given = ReadStructuredField(record, kField);
  At(fmt::format("{}: {}", record.place, kField), [&] { return NormalizeChatVariables(given); });
  const Json set = of_cell.empty() ? Json::object() : ParseOwnJson(of_cell);
  for (const auto& [name, value] : given.items()) {
    // A table that came from Parquet has null for each variable that only other records set.
    if (value.is_null()) continue;
    if (set.contains(name) && set[name] != value) {
      Refuse("{}: {} sets {} to {:.40}, and chat_variables to {:.40}; remove one of the two",
             record.place, kField, name, DumpJson(value), DumpJson(set[name]));
    }
    chat.variables[name] = value;
  }
}

// This only warns, since braces may be meant as they stand, as in \boxed{answer}.
void WarnOfFieldInSystem(const Prompt& prompt, const std::string& system, Conversation& chat) {
  const std::set<std::string> names = ColumnsInBraces(system);
  if (names.empty()) return;
  for (const std::string& key : Record{ParseOwnJson(prompt.ToJsonLine()), ""}.Keys()) {
    if (!names.contains(Lowercase(Trim(key)))) continue;
    chat.warnings["field in system"] = fmt::format(
        "`system` is not a template, so the model sees {{{:.40}}} with its braces; to give each "
        "record its own system message, put that in a field called `system`",
        key);
  }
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

bool EndsWithAssistant(const Json& messages) { return messages.back().at("role") == "assistant"; }

Conversation ReadConversation(const Prompt& prompt, const PromptFormat& format) {
  const Record record = FieldsLeftToSend(prompt, format);
  const bool is_conversation = prompt.form == Prompt::kMessages;
  const Json* messages = record.Find("messages");
  Conversation chat;
  if (is_conversation) {
    chat.messages = record.fields.at("messages");
  } else {
    chat.messages.push_back({{"role", "user"}, {"content", prompt.text}});
  }
  // Data sets often have the prompt with a model answer there, so it cannot be sent unasked.
  if (!is_conversation && messages != nullptr &&
      (messages->is_array() || IsListAsText(*messages))) {
    chat.warnings["messages"] = fmt::format(
        "{} has a field `messages`, which does not reach the model; to send the conversation, "
        "remove the record's prompt and any `template`",
        record.place);
  }
  if (const std::string role = FindUnusualRole(chat.messages); !role.empty()) {
    chat.warnings["role"] = fmt::format(
        "{}: the role '{:.40}' is kept, but most models know only system, user and assistant",
        record.place, role);
  }
  AddSystemMessage(record, format.system, chat);
  AddTools(record, is_conversation, chat);
  AddRecordVariables(record, format.variables, chat);
  WarnOfFieldInSystem(prompt, format.system, chat);
  return chat;
}

}  // namespace decodelab
