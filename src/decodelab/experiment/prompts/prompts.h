// A prompt, with the rest of the record that it came from.
#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "decodelab/api/prompt.h"
#include "decodelab/api/sample.h"
#include "decodelab/api/settings.h"

namespace decodelab {

// The most text that a template or a chat template may make of one prompt.
constexpr size_t kMaxBuiltPromptBytes = 8 << 20;

// What a chat template writes to end the assistant's turn.
struct TurnEnd {
  std::optional<Token> token{};
  std::string text{};  // The token's text, or else a marker in plain text, if there is either.

  bool operator==(const TurnEnd&) const = default;
};

struct Prompt {
  // Once PromptBuilder has finished, every prompt has one of the first two forms.
  enum Form : uint8_t {
    kText,
    kChat,      // A chat template wrote the text, with any start token.
    kMessages,  // There is no text yet: `messages` in the other fields is the conversation.
    kFields,    // There is no text yet: a template will make it from the other fields.
  };

  std::string id;
  std::string text{};
  std::optional<std::vector<Token>> tokens{};  // If the record gave them; they win over the text.
  std::vector<std::string> references{};
  // A JSON object. It holds the references as `reference`, one string or a list. It holds
  // `prompt_tokens` only if that is a count, and never as a list.
  std::string other_fields = "{}";
  Form form = kText;
  TurnEnd turn_end{};  // Only a chat has one.

  [[nodiscard]] PromptInfo Info() const { return {id, text, references, other_fields}; }
  // As a line of a .jsonl prompt file, which is also valid YAML.
  [[nodiscard]] std::string ToJsonLine() const;
  // The values of the fields that a constraint names. One that is missing is refused.
  [[nodiscard]] std::map<std::string, std::string> FieldValues(const Strings& names) const;
  bool operator==(const Prompt&) const = default;
};

// The prompts that have earned a warning. One that several cells share counts once.
class PromptIds {
 public:
  void Add(const std::string& id);
  [[nodiscard]] bool empty() const { return all_.empty(); }
  // As in "prompt '3' (and 2 more)".
  [[nodiscard]] std::string Show() const;

 private:
  std::string first_;
  std::set<std::string> all_;
};

}  // namespace decodelab
