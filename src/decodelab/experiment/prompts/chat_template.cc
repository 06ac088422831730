#include "decodelab/experiment/prompts/chat_template.h"

#include "decodelab/base/system/text_file.h"

namespace decodelab {
namespace {

constexpr const char* kTokenizerConfig = "tokenizer_config.json";
constexpr const char* kTemplateFile = "chat_template.jinja";
constexpr const char* kToolTemplateFile = "additional_chat_templates/tool_use.jinja";
constexpr const char* kProcessorTemplateFile = "chat_template.json";

std::string SideFilePlace(const ChatSource& source, const char* file) {
  return fmt::format("{}/{}", source.name, file);
}

// An empty object if there is no such file.
Json ReadSideFile(const ChatSource& source, const char* file) {
  const auto found = source.files.find(file);
  if (found == source.files.end()) return Json::object();
  return ParseJson(found->second, SideFilePlace(source, file));
}

Json ReadTemplatesInJson(const ChatSource& source, const char* file) {
  Json templates = Json::object();
  const Json config = ReadSideFile(source, file);
  ReadingJson(SideFilePlace(source, file) + ": chat_template", [&] {
    const Json value = config.value("chat_template", Json());
    if (value.is_array()) {
      for (const Json& entry : value) {
        templates[entry.at("name").get<std::string>()] = entry.at("template").get<std::string>();
      }
    } else if (value.is_object()) {
      for (const auto& [name, text] : value.items()) templates[name] = text.get<std::string>();
    } else if (!value.is_null()) {
      templates["default"] = value.get<std::string>();
    }
  });
  return templates;
}

// A token is written as its text, or as an object that has the text as its content.
void AddTokenVariable(const std::string& name, const Json& token, Json& variables) {
  if (token.is_string()) {
    variables[name] = token;
  } else if (token.contains("content")) {
    variables[name] = token["content"];
  } else if (token.is_null()) {
    variables.erase(name);
  }
}

void AddTokenVariables(const Json& file, Json& variables) {
  for (const auto& [name, value] : file.items()) {
    if (name.ends_with("_token")) AddTokenVariable(name, value, variables);
    if (name != "extra_special_tokens" || !value.is_object()) continue;
    for (const auto& [extra, token] : value.items()) AddTokenVariable(extra, token, variables);
  }
}

}  // namespace

bool HasChatTemplate(const ChatSource& source) {
  for (const char* file : {kTemplateFile, kToolTemplateFile, kProcessorTemplateFile}) {
    if (source.files.contains(file)) return true;
  }
  return !ReadSideFile(source, kTokenizerConfig).value("chat_template", Json()).empty();
}

Json ReadChatTemplates(const ChatSource& source) {
  Json templates = Json::object();
  const auto read = [&](const char* name, const char* file) {
    if (!source.files.contains(file)) return;
    templates[name] = DecodeTextFile(source.files.at(file), SideFilePlace(source, file));
  };
  read("default", kTemplateFile);
  read("tool_use", kToolTemplateFile);
  if (templates.empty()) templates = ReadTemplatesInJson(source, kTokenizerConfig);
  if (templates.empty()) templates = ReadTemplatesInJson(source, kProcessorTemplateFile);
  return templates;
}

Json ReadSpecialTokenVariables(const ChatSource& source) {
  Json variables = Json::object();

  const Json config = ReadSideFile(source, kTokenizerConfig);
  AddTokenVariables(config, variables);
  // transformers ignores special_tokens_map.json if the configuration has this key.
  if (!config.contains("added_tokens_decoder")) {
    AddTokenVariables(ReadSideFile(source, "special_tokens_map.json"), variables);
  }
  return variables;
}

}  // namespace decodelab
