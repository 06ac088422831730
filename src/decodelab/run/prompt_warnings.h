// Warnings about prompts that can be run, but are probably not what was meant.
#pragma once

#include "decodelab/experiment/prompts/chat_template.h"
#include "decodelab/experiment/prompts/prompts.h"
#include "decodelab/model/open/source.h"

namespace decodelab {

// Gives one warning of each kind, however many prompts it applies to.
class PromptWarnings {
 public:
  void Check(const Prompt& prompt, const ModelSource& model);
  // `kept` is the number of tokens that FitPrompt gave for these `new_tokens`.
  void CheckFit(const Prompt& prompt, const ModelSource& model, size_t kept, size_t new_tokens);
  void Report() const;

 private:
  PromptIds trailing_space_;
  PromptIds other_tokens_;
  PromptIds truncated_chats_;
};

// For a model that is given only plain text, by a user who has not set `chat` either way.
void WarnIfChatIsUnused(const ChatSource& source);

}  // namespace decodelab
