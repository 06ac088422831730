// A prompt, and how a record becomes one.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "decodelab/api/sample.h"

namespace decodelab {

struct Record;

struct Prompt {
  std::string id;
  std::string text{};
  std::optional<std::vector<Token>> tokens{};  // If the record gave them in place of the text.
  std::vector<std::string> references{};
  std::string other_fields = "{}";  // A JSON object, with `reference` as it was given.

  // As a line of a .jsonl prompt file, which is also valid YAML.
  [[nodiscard]] std::string ToJsonLine() const;
  bool operator==(const Prompt&) const = default;
};

// `number` counts from 1, and is the id of a record that has none. `field` may be empty.
Prompt ToPrompt(const Record& record, size_t number, const std::string& field);

}  // namespace decodelab
