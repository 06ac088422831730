// How a cell turns records into the text that its model sees.
#pragma once

#include <compare>
#include <string>

#include "decodelab/api/options.h"
#include "decodelab/base/json.h"
#include "decodelab/experiment/prompts/prompts.h"

namespace decodelab {

// The values of `template`, `chat`, `system`, `chat_variables` and `chat_date`.
struct PromptFormat {
  std::string prompt_template{};
  bool chat = false;
  std::string system{};
  std::string variables{};  // A JSON object, or empty.
  std::string date = option::kChatDate.fallback;

  // Whether a template or a chat replaces the record's own text.
  [[nodiscard]] bool Rewrites() const { return chat || !prompt_template.empty(); }
  [[nodiscard]] bool MakesChat(const Prompt& prompt) const;
  // The name of a setting that is given and that only a chat reads, or "" if there is none.
  [[nodiscard]] std::string_view ChatSetting() const;

  auto operator<=>(const PromptFormat&) const = default;
};

// Refuses a setting that ChatSetting has named, where there is no chat.
[[noreturn]] void RefuseWithoutChat(std::string_view setting);

// The value of `chat_variables` in a form in which equal mappings are equal.
std::string NormalizeChatVariables(const Json& variables);
// Refuses anything but a date such as 2025-01-31.
void CheckChatDate(const std::string& date);

}  // namespace decodelab
