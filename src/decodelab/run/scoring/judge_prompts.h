// The prompts of saved sets, as a judge reads them.
#pragma once

#include <string>
#include <vector>

#include "decodelab/base/hash.h"
#include "decodelab/experiment/prompts/prompt_format.h"
#include "decodelab/model/open/source.h"
#include "decodelab/results/store/folder.h"
#include "decodelab/results/store/saved_set.h"

namespace decodelab {

// All that a judge's scores depend on, of the prompt of a set.
struct SavedPrompt {
  std::string id;  // Only for messages.
  std::string text;
  std::vector<Token> tokens;     // Empty for another engine's texts.
  std::string tokenizer_hash{};  // Of those tokens and the samples'; empty if it is not known.
  std::string chat{};  // The conversation as the fields of a record, or empty if it is no chat.
  PromptFormat format{};

  [[nodiscard]] Hash128 Hash() const;
};

// Knows the cells of a folder, and which tokenizer each of them had.
class SavedPrompts {
 public:
  explicit SavedPrompts(const ResultsFolder& folder);

  // False for another engine's texts.
  [[nodiscard]] bool have_tokens() const { return !cells_.empty(); }
  [[nodiscard]] SavedPrompt Of(const SavedSet& set) const;
  // The settings that a scorer gets with the samples of `set`.
  [[nodiscard]] Settings ColumnsOf(const SavedSet& set) const;

 private:
  std::vector<Cell> cells_;
  Strings tokenizer_hashes_;  // By cell.
};

struct JudgePrompt {
  Prompt prompt;                  // It has its tokens.
  std::vector<Token> end_tokens;  // Those that end a text after it, with the usual one first.
};

// One for each of `saved`. Chats go through the judge's own template, in one child process.
std::vector<JudgePrompt> BuildJudgePrompts(const std::vector<const SavedPrompt*>& saved,
                                           const ModelSource& judge, const std::string& name,
                                           int64_t memory_bytes);

}  // namespace decodelab
