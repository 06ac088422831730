#include "decodelab/experiment/prompts/prompt_format.h"

#include <chrono>
#include <set>

#include "decodelab/api/pattern.h"

namespace decodelab {

bool PromptFormat::MakesChat(const Prompt& prompt) const {
  if (prompt.tokens) return false;
  return chat || (prompt.form == Prompt::kMessages && prompt_template.empty());
}

std::string_view PromptFormat::ChatSetting() const {
  if (!system.empty()) return option::kSystem.name;
  if (!variables.empty()) return option::kChatVariables.name;
  if (date != option::kChatDate.fallback) return option::kChatDate.name;
  return "";
}

void RefuseWithoutChat(std::string_view setting) {
  Refuse("{0} is set, but no prompt is a chat; set `chat` to true, or remove {0}", setting);
}

std::string NormalizeChatVariables(const Json& variables) {
  if (!variables.is_object()) {
    Refuse("chat_variables must be a mapping, such as {{\"enable_thinking\": false}}");
  }
  std::set<std::string> names;
  for (const auto& item : variables.items()) names.insert(item.key());
  for (const char* name : {"messages", "add_generation_prompt", "continue_final_message"}) {
    if (!names.contains(name)) continue;
    Refuse(
        "chat_variables cannot set {}, which follows from the prompt: a conversation that ends in "
        "an assistant's message is continued, and any other is answered",
        name);
  }
  // Only the names are sorted, since a template may print a value with its keys in their order.
  Json sorted = Json::object();
  for (const std::string& name : names) sorted[name] = variables.at(name);
  return sorted.empty() ? "" : DumpJson(sorted);
}

void CheckChatDate(const std::string& date) {
  static const Pattern kDate(R"(^[1-9][0-9]{3}-[0-9]{2}-[0-9]{2}\z)", "");
  if (kDate.FoundIn(date)) {
    const std::chrono::year year(std::stoi(date.substr(0, 4)));
    if ((year / std::stoi(date.substr(5, 2)) / std::stoi(date.substr(8, 2))).ok()) return;
  }
  Refuse("chat_date must be a year, a month and a day, such as 2025-01-31, not '{:.40}'", date);
}

}  // namespace decodelab
