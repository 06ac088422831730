#include "decodelab/experiment/prompt_keys.h"

#include <algorithm>

#include "decodelab/base/strings.h"
#include "decodelab/base/system/log.h"
#include "decodelab/base/values.h"
#include "decodelab/experiment/prompts/prompt_template.h"
#include "decodelab/experiment/yaml_to_json.h"

namespace decodelab {
namespace {

// Jinja takes any text as true, so a word such as False or no must become a Boolean here.
Json VariableToJson(const Yaml& node) {
  if (node.kind == Yaml::kScalar && !node.quoted) {
    if (const std::optional<bool> flag = ParseBoolean(node.text)) return *flag;
  }
  return YamlToJson(node);
}

// Elsewhere a list of plain values is a sweep, but a template may really want a list.
void WarnOfUnsweptList(const Yaml& variable) {
  if (variable.kind != Yaml::kList || variable.items.size() < 2) return;
  const auto is_scalar = [](const Yaml& item) { return item.kind == Yaml::kScalar; };
  if (!std::ranges::all_of(variable.items, is_scalar)) return;
  Warn(
      fmt::format("{0}: the chat template gets {1} as one list. To sweep it instead, write "
                  "chat_variables: [{{{1}: {2:.40}}}, {{{1}: {3:.40}}}]",
                  variable.place, variable.key, variable.items[0].text, variable.items[1].text));
}

std::string ReadChatVariables(const Yaml& node) {
  node.Expect(Yaml::kMap, option::kChatVariables.name);
  Json variables = Json::object();
  for (const Yaml& entry : node.items) {
    WarnOfUnsweptList(entry);
    variables[entry.key] = VariableToJson(entry);
  }
  return At(node.place, [&] { return NormalizeChatVariables(variables); });
}

}  // namespace

void WarnOfUnreadLineBreak(const std::string& name, const Yaml& node) {
  if (node.text.find("\\n") == std::string::npos) return;
  if (node.text.find('\n') != std::string::npos) return;
  Warn(fmt::format(
      "{}: in {}, \\n is a backslash and a letter. For a line break, put the text in double quotes "
      "in a file, or write {}=$'...' on the command line",
      node.place, name, name));
}

Value ReadPromptKey(const Key& key, const Yaml& node) {
  const Setting& setting = key.setting;
  if (node.kind == Yaml::kNull) return ReadValue(setting, node);
  if (key.mapping) return ReadChatVariables(node);
  if (setting.free_text && node.kind == Yaml::kMap) {
    Refuse("{}: YAML reads this {} as a mapping; put it in quotes", node.place, setting.name);
  }
  Value value = ReadValue(setting, node);
  if (setting.name == option::kTemplate.name) {
    At(node.place, [&] { return PromptTemplate(node.text); });
  } else if (setting.name == option::kChatDate.name) {
    At(node.place, [&] { CheckChatDate(node.text); });
  }
  if (setting.free_text) WarnOfUnreadLineBreak(setting.name, node);
  return value;
}

PromptFormat FormatOfCell(const Settings& cell) {
  return {.prompt_template = cell.Get(option::kTemplate),
          .chat = cell.Get(option::kChat),
          .system = cell.Get(option::kSystem),
          .variables = cell.Get(option::kChatVariables),
          .date = cell.Get(option::kChatDate)};
}

PromptFormat CheckedFormat(const Settings& settings, const Keys& keys) {
  for (const auto& [name, value] : settings.values()) CheckValue(keys.Find(name).setting, value);
  PromptFormat format = FormatOfCell(settings);
  if (!IsUtf8(format.prompt_template) || !IsUtf8(format.system)) {
    Refuse("template and system must be valid UTF-8");
  }
  CheckChatDate(format.date);
  if (!format.variables.empty()) {
    format.variables =
        NormalizeChatVariables(ParseJson(format.variables, option::kChatVariables.name));
  }
  return format;
}

PromptFormat ReadFormat(const Yaml& mapping, const Keys& keys) {
  Settings settings;
  for (const Yaml& entry : mapping.items) {
    const Key& key = keys.Find(entry);
    if (!key.shapes_prompt) continue;
    if (entry.kind == Yaml::kList) {
      Refuse("{}: this command cannot sweep {}; give one value", entry.place, entry.key);
    }
    settings.Set(entry.key, ReadPromptKey(key, entry));
  }
  return FormatOfCell(settings);
}

Strings WithPromptKeys(Strings names, const Keys& keys) {
  for (const Key& key : keys.all()) {
    if (key.shapes_prompt) names.push_back(key.setting.name);
  }
  return names;
}

bool HasChats(const Settings& cell, const std::set<std::string>& conversation_lists) {
  if (cell.Get(option::kChat)) return true;
  return conversation_lists.contains(cell.Get(option::kPrompts)) &&
         cell.Get(option::kTemplate).empty();
}

void DropChatSettings(std::vector<Settings>& cells, const std::set<std::string>& conversation_lists,
                      const Keys& keys) {
  std::set<std::string_view> dropped;
  std::set<std::string_view> kept;
  for (Settings& cell : cells) {
    const bool has_chats = HasChats(cell, conversation_lists);
    for (const Key& key : keys.all()) {
      const std::string& name = key.setting.name;
      const Value* value = key.only_for_chats ? cell.Find(name) : nullptr;
      if (value == nullptr || *value == key.setting.fallback) continue;
      if (has_chats) {
        kept.insert(name);
      } else {
        dropped.insert(name);
        cell.Erase(name);
      }
    }
  }
  for (const std::string_view name : dropped) {
    if (!kept.contains(name)) RefuseWithoutChat(name);
  }
}

}  // namespace decodelab
