// The prompts of saved sets, as a judge reads them.
#pragma once

#include <string>
#include <vector>

#include "decodelab/base/hash.h"
#include "decodelab/experiment/prompts/prompt_format.h"
#include "decodelab/model/open/source.h"
#include "decodelab/results/store/saved_set.h"

namespace decodelab {

// Everything about a set's prompt that a judge's scores depend on.
struct SavedPrompt {
  std::string id;  // Only for messages.
  std::string text;
  std::vector<Token> tokens;     // Empty for another engine's texts.
  std::string tokenizer_hash{};  // Says whose tokens these and the samples' are.
  std::string chat{};  // The conversation as the fields of a record, or empty if it is no chat.
  PromptFormat format{};

  [[nodiscard]] Hash128 Hash() const;
};

SavedPrompt SavedPromptOf(const SavedSet& set);

struct JudgePrompt {
  Prompt prompt;                  // It has its tokens.
  std::vector<Token> end_tokens;  // Those that end a text after it, with the usual one first.
};

// Builds one for each of `saved`. Chats go through the judge's own template, in one child process.
std::vector<JudgePrompt> BuildJudgePrompts(const std::vector<const SavedPrompt*>& saved,
                                           const ModelSource& judge, const std::string& name,
                                           int64_t memory_bytes);

}  // namespace decodelab
