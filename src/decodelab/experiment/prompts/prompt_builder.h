// Gives prompts the text that the model is to see: it fills in `template`, then renders chats.
#pragma once

#include <cstdint>
#include <set>
#include <span>
#include <string>
#include <vector>

#include "decodelab/experiment/prompts/chat_template.h"
#include "decodelab/experiment/prompts/prompt_format.h"
#include "decodelab/experiment/prompts/prompts.h"

namespace decodelab {

// Prompts are changed in place, and all that are added before Finish share one child process. Each
// kind of warning is given once in the builder's life.
class PromptBuilder {
 public:
  // Texts that would not fit in `memory_bytes` are refused while they are made.
  explicit PromptBuilder(int64_t memory_bytes);

  // The prompts and the tokenizer must stay where they are until Finish. A prompt's other fields
  // gain what it was made from: `record_prompt` for a template, and `messages` for a chat.
  void Add(std::span<Prompt> prompts, const PromptFormat& format, const ChatSource& source);
  // The same, with no warning of a template that ignores the record, as one of `others` may.
  void AddAnyTemplate(std::span<Prompt> prompts, const PromptFormat& format,
                      const ChatSource& source);
  void Finish();

 private:
  // What one line of `requests_` is about. A line with no prompt sets up the template.
  struct Subject {
    std::string template_name;  // Such as "the chat template of gpt2".
    const Tokenizer* tokenizer;
    Prompt* prompt;
  };

  void FillTemplate(std::span<Prompt> prompts, const std::string& text);
  void UseChatTemplate(const ChatSource& source, const PromptFormat& format);
  void AddChat(Prompt& prompt, const PromptFormat& format);
  void RenderChats();
  void Charge(size_t bytes);
  void WarnOnce(const std::string& kind, const std::string& message);

  int64_t memory_bytes_;
  size_t held_bytes_ = 0;  // The size of the texts that were made since the last Finish.
  std::string requests_;   // The input of src/python/child/chat_template.py.
  std::vector<Subject> subjects_;
  // What the last template in `requests_` was set up from.
  const TokenizerFiles* files_ = nullptr;
  PromptFormat format_;
  std::set<std::string> warned_;
};

// For a text that comes by itself. It refuses a setting that would have no effect.
Prompt BuildPrompt(std::string text, const PromptFormat& format, const ChatSource& source,
                   int64_t memory_bytes);

}  // namespace decodelab
