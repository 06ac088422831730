// Runs chat templates, which are Jinja, in one process: src/python/child/chat_template.py.
#pragma once

#include <map>
#include <optional>
#include <string>
#include <vector>

#include "decodelab/experiment/prompts/chat_template.h"
#include "decodelab/experiment/prompts/conversation.h"
#include "decodelab/experiment/prompts/prompt_format.h"
#include "decodelab/experiment/prompts/prompts.h"

namespace decodelab {

class ChatRenderer {
 public:
  struct Chat {
    std::string text;
    TurnEnd turn_end;
  };
  struct Result {
    std::vector<Chat> chats;  // One for each conversation, in order.
    Strings warnings;         // Of variables that were set and that the template never reads.
    // By the text of a warning: the prompts that were rendered, but probably not as was meant.
    std::map<std::string, PromptIds> doubts;
  };

  // Chooses the template, variables and date for the conversations that are added next. The
  // source's tokenizer must live until Render.
  void Use(const ChatSource& source, const PromptFormat& format);
  void Add(const std::string& prompt_id, const Conversation& conversation);

  // Refuses texts of more than `max_bytes` in all. With no conversations it starts no process.
  [[nodiscard]] Result Render(size_t max_bytes) const;

 private:
  // What a request is about.
  struct Subject {
    std::string model;
    std::optional<std::string> prompt_id;
    const Tokenizer* tokenizer;
  };

  std::string requests_;           // A line of JSON for each call of Use and Add.
  std::vector<Subject> subjects_;  // One for each line.
  // Of the last call of Use.
  std::string model_;
  const TokenizerFiles* files_ = nullptr;
  const Tokenizer* tokenizer_ = nullptr;
  PromptFormat format_;
};

}  // namespace decodelab
