#include "decodelab/prompts/prompts.h"

#include <fmt/ranges.h>

#include "decodelab/base/strings.h"
#include "decodelab/base/values.h"
#include "decodelab/prompts/records.h"

namespace decodelab {
namespace {

std::vector<Token> ReadTokens(const Record& record) {
  std::vector<Token> tokens;
  for (std::string list : record.Texts("prompt_tokens")) {
    std::ranges::replace_if(list, [](char c) { return c == '[' || c == ']' || c == ','; }, ' ');
    for (const std::string_view word : Words(list)) {
      const Setting token{"prompt_tokens", int64_t{0}, "", {0, 1 << 30}};
      const Value id = At(record.place, [&] { return ParseValue(token, word); });
      tokens.push_back(static_cast<Token>(std::get<int64_t>(id)));
    }
  }
  return tokens;
}

// Empty if the record has tokens and no text.
std::string PromptKey(const Record& record, const std::string& field) {
  Strings all;
  Strings candidates;
  for (const auto& item : record.fields.items()) {
    const std::string name = Lowercase(Trim(item.key()));
    all.push_back(item.key());
    const bool has_role = name == "id" || name == "prompt_id" || name == "reference" ||
                          name == "continuation" || name.starts_with("unnamed: ");
    if (!has_role) candidates.push_back(item.key());
  }
  if (!field.empty()) {
    if (std::string key = record.KeyOf(field); !key.empty()) return key;
    Refuse("{}: no column '{}', which prompt_field names; {}", record.place, field,
           Suggest(field, all));
  }
  for (const char* name : {"prompt", "text"}) {
    if (std::string key = record.KeyOf(name); !key.empty()) return key;
  }
  if (!record.KeyOf("prompt_tokens").empty()) return "";
  if (candidates.size() == 1 && !(record.source.empty() && !record.from_table)) {
    return candidates[0];
  }
  Refuse("{}: cannot tell which of {} holds the prompt; call it `prompt`, or set prompt_field{}",
         record.place, all, record.from_table ? "" : ". Text with a colon needs quotes in YAML");
}

}  // namespace

std::string Prompt::ToJsonLine() const {
  Json json{{"id", id}};
  if (!tokens || !text.empty()) json["prompt"] = text;
  if (tokens) json["prompt_tokens"] = *tokens;
  json.update(Json::parse(other_fields));
  return DumpJson(json);
}

Prompt ToPrompt(const Record& record, size_t number, const std::string& field) {
  const std::string id_key = record.KeyOf(record.KeyOf("id").empty() ? "prompt_id" : "id");
  const std::string key = PromptKey(record, field);
  Prompt prompt{id_key.empty() ? "" : record.Text(id_key).value_or("")};
  if (record.from_table) prompt.id = Trim(prompt.id);
  if (prompt.id.empty()) prompt.id = std::to_string(number);
  if (std::vector<Token> tokens = ReadTokens(record); !tokens.empty()) prompt.tokens = tokens;

  const std::optional<std::string> text = key.empty() ? std::nullopt : record.Text(key);
  if (!prompt.tokens && (!text || (record.from_table && text->empty()))) {
    Refuse(
        "{}: the prompt is missing; remove the record, or write <|endoftext|> to start from "
        "nothing",
        record.place);
  }
  prompt.text = text.value_or("");
  prompt.references = record.Texts("reference");

  Json other = record.fields;
  for (const std::string& taken :
       {id_key, key, record.KeyOf("prompt_tokens"), record.KeyOf("reference")}) {
    other.erase(taken);
  }
  other.erase(record.KeyOf("prompt"));  // Beside another prompt_field, it would shadow that.
  if (prompt.references.size() == 1) other["reference"] = prompt.references[0];
  if (prompt.references.size() > 1) other["reference"] = prompt.references;
  prompt.other_fields = DumpJson(other);
  return prompt;
}

}  // namespace decodelab
