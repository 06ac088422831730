#include "decodelab/prompts/record_warnings.h"

#include <set>

#include "decodelab/base/strings.h"
#include "decodelab/prompts/messages.h"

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

// How to get a field to the model. It is "" for one that gets there, or is not meant to.
std::string_view RemedyForField(const std::string& name, const Json& value, bool is_conversation) {
  if (name == "system" || name == "system_prompt") {
    return "make it the first of the record's `messages`, with the role system, or give every "
           "chat the same one with the setting `system`";
  }
  if (name == "chat_template_kwargs") return "set those variables with `chat_variables`";
  if (name == "messages" && !is_conversation && (value.is_array() || IsListAsText(value))) {
    return "to send the conversation, remove the record's prompt and any `template`";
  }
  if (name == "tools" && !(is_conversation && value.is_array())) {
    return "tools must be a list, in a record that has `messages` and no prompt";
  }
  return "";
}

}  // namespace

std::map<std::string, std::string> RecordWarnings(const Prompt& prompt,
                                                  const PromptFormat& format) {
  const Json record = Json::parse(prompt.ToJsonLine());
  const bool is_conversation = prompt.form == Prompt::kMessages;
  const std::set<std::string> in_template = ColumnsInBraces(format.prompt_template);
  const std::set<std::string> in_system = ColumnsInBraces(format.system);
  Json sent_system = format.system;
  if (is_conversation && record.at("messages").at(0).at("role") == "system") {
    sent_system = record.at("messages").at(0).value("content", Json());
  }

  std::map<std::string, std::string> warnings;
  for (const auto& [key, value] : record.get_ref<const Json::object_t&>()) {
    if (IsBlankField(value)) continue;
    const std::string name = Lowercase(Trim(key));
    if (in_system.contains(name)) {
      warnings["field in system"] = fmt::format(
          "`system` is not a template, so the model sees {{{:.40}}} with its braces; to give each "
          "record its own system message, make that the first of its `messages`",
          key);
    }
    const std::string_view remedy = RemedyForField(name, value, is_conversation);
    if (remedy.empty() || in_template.contains(name) || value == sent_system) continue;
    warnings["unused " + name] =
        fmt::format("prompt '{}' has a field `{}`, which does not reach the model; {}", prompt.id,
                    name, remedy);
  }
  const std::string role = is_conversation ? FindUnusualRole(record.at("messages")) : "";
  if (!role.empty()) {
    warnings["role"] = fmt::format(
        "prompt '{}': the role '{:.40}' is kept, but most models know only system, user and "
        "assistant",
        prompt.id, role);
  }
  return warnings;
}

}  // namespace decodelab
