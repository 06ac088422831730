#include "decodelab/experiment/prompts/prompts.h"

#include <fmt/format.h>

#include "decodelab/base/json.h"
#include "decodelab/experiment/prompts/record.h"

namespace decodelab {

std::string Prompt::ToJsonLine() const {
  Json json{{"id", id}};
  if (form == kMessages) {
    json["prompt"] = nullptr;  // So that no other field is taken for the text.
  } else if (form != kFields && (!tokens || !text.empty())) {
    json["prompt"] = text;
  }
  if (tokens) json["prompt_tokens"] = *tokens;
  json.update(ParseOwnJson(other_fields));
  return DumpJson(json);
}

std::map<std::string, std::string> Prompt::FieldValues(const Strings& names) const {
  std::map<std::string, std::string> values;
  if (names.empty()) return values;
  const Record record{ParseOwnJson(ToJsonLine()), fmt::format("prompt '{}'", id)};
  for (const std::string& name : names) values[name] = record.RequiredText(name, "constraint");
  return values;
}

std::optional<std::string> PromptInfo::Field(std::string_view name) const {
  const std::string place = fmt::format("prompt '{}'", id);
  const Record record{ParseJson(fields, place), place};
  const Json* value = record.Find(name);
  if (value == nullptr || value->is_null()) return std::nullopt;
  return value->is_string() ? value->get<std::string>() : DumpJson(*value);
}

void PromptIds::Add(const std::string& id) {
  if (all_.empty()) first_ = id;
  all_.insert(id);
}

std::string PromptIds::Show() const {
  if (all_.size() == 1) return fmt::format("prompt '{}'", first_);
  return fmt::format("prompt '{}' (and {} more)", first_, all_.size() - 1);
}

}  // namespace decodelab
