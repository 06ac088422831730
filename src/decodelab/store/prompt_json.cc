#include "decodelab/store/prompt_json.h"

namespace decodelab {

Strings ReferencesFromJson(const Json& record) {
  const auto found = record.find("reference");
  if (found == record.end()) return {};
  if (found->is_array()) return found->get<Strings>();
  return {found->get<std::string>()};
}

Prompt PromptFromJson(Json record) {
  Prompt prompt{.id = record.at("id"), .text = record.value("prompt", "")};
  if (record.contains("prompt_tokens"))
    prompt.tokens = record["prompt_tokens"].get<std::vector<Token>>();
  prompt.references = ReferencesFromJson(record);
  for (const char* name : {"id", "prompt", "prompt_tokens"}) record.erase(name);
  prompt.other_fields = DumpJson(record);
  return prompt;
}

}  // namespace decodelab
