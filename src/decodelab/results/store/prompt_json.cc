#include "decodelab/results/store/prompt_json.h"

namespace decodelab {

Strings ReferencesFromJson(const Json& record) {
  const auto found = record.find("reference");
  if (found == record.end()) return {};
  if (found->is_array()) return found->get<Strings>();
  return {found->get<std::string>()};
}

Prompt PromptFromJson(Json record) {
  Prompt prompt{.id = record.at("id"), .text = record.value("prompt", "")};
  // A single number under this name is a count, which stays among the other fields.
  if (const auto tokens = record.find("prompt_tokens");
      tokens != record.end() && tokens->is_array()) {
    prompt.tokens = tokens->get<std::vector<Token>>();
    record.erase(tokens);
  }
  prompt.references = ReferencesFromJson(record);
  for (const char* name : {"id", "prompt"}) record.erase(name);
  prompt.other_fields = DumpJson(record);
  return prompt;
}

}  // namespace decodelab
