#include "decodelab/prompts/prompts.h"

#include "decodelab/base/json.h"

namespace decodelab {

std::string Prompt::ToJsonLine() const {
  Json json{{"id", id}};
  if (form == kMessages) {
    json["prompt"] = nullptr;  // So that no other field is taken for the text.
  } else if (form != kFields && (!tokens || !text.empty())) {
    json["prompt"] = text;
  }
  if (tokens) json["prompt_tokens"] = *tokens;
  json.update(Json::parse(other_fields));
  return DumpJson(json);
}

}  // namespace decodelab
