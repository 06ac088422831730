// A prompt, with the rest of the record that it came from.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "decodelab/api/sample.h"

namespace decodelab {

struct Prompt {
  std::string id;
  std::string text{};
  std::optional<std::vector<Token>> tokens{};  // If the record gave them; they win over the text.
  std::vector<std::string> references{};
  // A JSON object. It holds the references as `reference`, one string or a list. It holds
  // `prompt_tokens` only if that is a count, and never as a list.
  std::string other_fields = "{}";

  // As a line of a .jsonl prompt file, which is also valid YAML.
  [[nodiscard]] std::string ToJsonLine() const;
  bool operator==(const Prompt&) const = default;
};

}  // namespace decodelab
