// Gives prompts the text that the model is to see: it fills in `template`, then renders chats.
#pragma once

#include <cstdint>
#include <set>
#include <span>
#include <string>
#include <vector>

#include "decodelab/experiment/prompts/chat_renderer.h"
#include "decodelab/experiment/prompts/prompts.h"

namespace decodelab {

// Prompts are changed in place, and all that are added before Finish share one child process. Each
// kind of warning is given once in the builder's life.
class PromptBuilder {
 public:
  // Texts that would not fit in `memory_bytes` are refused while they are made.
  explicit PromptBuilder(int64_t memory_bytes);

  // The prompt must stay where it is until Finish. Its other fields gain what it was made from:
  // `record_prompt` for a template, and `messages` for a chat.
  void Add(std::span<Prompt> prompts, const PromptFormat& format, const ChatSource& source);
  void Finish();

 private:
  void FillTemplate(std::span<Prompt> prompts, const std::string& text);
  void AddChat(Prompt& prompt, const PromptFormat& format);
  void Charge(size_t bytes);
  void WarnOnce(const std::string& kind, const std::string& message);

  int64_t memory_bytes_;
  size_t held_bytes_ = 0;  // Of the texts that have been made since the last Finish.
  ChatRenderer renderer_;
  std::vector<Prompt*> chats_;  // Those that wait for the renderer.
  std::set<std::string> warned_;
};

// For a text that comes by itself. It refuses a setting that would have no effect.
Prompt BuildPrompt(std::string text, const PromptFormat& format, const ChatSource& source,
                   int64_t memory_bytes);

}  // namespace decodelab
