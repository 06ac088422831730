// The choices of a multiple-choice question, as a record lists them and as a model scores them.
#pragma once

#include <string>
#include <vector>

#include "decodelab/api/prompt.h"
#include "decodelab/experiment/prompts/prompts.h"
#include "decodelab/model/tokenizer/tokenizer.h"

namespace decodelab {

struct Choices {
  Strings texts;
  Strings labels{};  // One for each text, if the record has them.
};

// `field` is the value of choices_field. It refuses a record that has no choices, or an empty one.
Choices ReadChoices(const PromptInfo& prompt, const std::string& field);
bool HasChoices(const PromptInfo& prompt, const std::string& field);

struct TokenizedChoices {
  Prompt prompt;  // Without the white space at its end, which each choice now starts with.
  std::vector<std::vector<Token>> choices;
};

// Splits the text into tokens as lm-evaluation-harness does. A word's token has the space before
// it, so each choice is tokenised together with the prompt.
TokenizedChoices TokenizeChoices(const Prompt& prompt, const Settings& cell,
                                 const Tokenizer& tokenizer);

}  // namespace decodelab
