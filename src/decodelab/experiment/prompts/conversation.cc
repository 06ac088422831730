#include "decodelab/experiment/prompts/conversation.h"

#include <set>

#include "decodelab/base/strings.h"
#include "decodelab/experiment/prompts/messages.h"
#include "decodelab/experiment/prompts/prompt_template.h"

namespace decodelab {
namespace {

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
  const Json fields = Json::parse(prompt.other_fields);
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

// The record's own system message wins over the cell's.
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

// Beside a plain prompt, a list of words under this name is ordinary data.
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
  const Json set = of_cell.empty() ? Json::object() : Json::parse(of_cell);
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

// Braces may be meant as they stand, as in \boxed{answer}.
void WarnOfFieldInSystem(const Prompt& prompt, const std::string& system, Conversation& chat) {
  const std::set<std::string> names = ColumnsInBraces(system);
  if (names.empty()) return;
  for (const std::string& key : Record{Json::parse(prompt.ToJsonLine()), ""}.Keys()) {
    if (!names.contains(Lowercase(Trim(key)))) continue;
    chat.warnings["field in system"] = fmt::format(
        "`system` is not a template, so the model sees {{{:.40}}} with its braces; to give each "
        "record its own system message, put that in a field called `system`",
        key);
  }
}

}  // namespace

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
