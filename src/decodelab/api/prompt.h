// The prompt that a plug-in is working on. Implemented in experiment/prompts/prompts.cc.
#pragma once

#include <optional>
#include <span>
#include <string>
#include <string_view>

namespace decodelab {

// A prompt, and the record that it came from. It lives only during the call that receives it.
struct PromptInfo {
  std::string_view id{};
  std::string_view text{};  // After any template.
  std::span<const std::string> references{};
  std::string_view fields = "{}";  // The record's other fields, as a JSON object.

  // Reads a field by its name, or by a path such as "meta.level". Text is given as it is, and any
  // other value as JSON. Empty if the field is missing or null.
  [[nodiscard]] std::optional<std::string> Field(std::string_view name) const;
};

}  // namespace decodelab
