// Warnings about prompts that can be run, but are probably not what was meant.
#pragma once

#include <set>
#include <string>
#include <vector>

#include "decodelab/backends/source.h"
#include "decodelab/prompts/chat_template.h"
#include "decodelab/prompts/prompts.h"

namespace decodelab {

// Gives one warning of each kind, however many prompts have earned it.
class PromptWarnings {
 public:
  void Check(const Prompt& prompt, const ModelSource& model);
  void Report() const;

 private:
  struct Ids {
    void Add(const std::string& id);
    [[nodiscard]] std::string Show() const;

    std::string first;
    std::set<std::string> all;
  };

  Ids trailing_space_;
  Ids other_tokens_;
};

// For a model that is given only plain text, by a user who has not set `chat` either way.
void WarnIfChatIsUnused(const ChatSource& source);
// For a model that `cells` give chats. Its tokenizer's end token is usually the one that ends a
// turn.
void WarnIfTurnsDoNotEnd(const ChatSource& source, const ModelInfo& model,
                         const std::vector<const Settings*>& cells);

}  // namespace decodelab
