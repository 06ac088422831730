// Runs chat templates, which are Jinja, in one child process: analysis/chat_template.py.
#pragma once

#include <map>
#include <optional>
#include <string>
#include <vector>

#include "decodelab/prompts/chat_template.h"
#include "decodelab/prompts/prompt_format.h"
#include "decodelab/prompts/prompts.h"

namespace decodelab {

class ChatRenderer {
 public:
  struct Result {
    Strings texts;     // One for each conversation, in order.
    Strings warnings;  // Of variables that were set and that the template never reads.
    // By the text of a warning: the prompts that were rendered, but probably not as was meant.
    std::map<std::string, PromptIds> doubts;
  };

  // Chooses the template, variables and date for the conversations that are added next.
  void Use(const ChatSource& source, const PromptFormat& format);
  // `tools` is null, or a list that takes the place of the variable of that name.
  void Add(const std::string& prompt_id, const Json& messages, const Json& tools);

  // Refuses texts of more than `max_bytes` in all. With no conversations it starts no process.
  [[nodiscard]] Result Render(size_t max_bytes) const;

 private:
  // What a request is about, for messages.
  struct Subject {
    std::string model;
    std::optional<std::string> prompt_id;
  };

  std::string requests_;           // A line of JSON for each call of Use and Add.
  std::vector<Subject> subjects_;  // One for each line.
  // Of the last call of Use.
  std::string model_;
  const TokenizerFiles* files_ = nullptr;
  PromptFormat format_;
};

}  // namespace decodelab
