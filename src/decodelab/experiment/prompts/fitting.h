// Fitting a prompt to a model.
#pragma once

#include <vector>

#include "decodelab/experiment/prompts/chat_template.h"
#include "decodelab/experiment/prompts/prompts.h"
#include "decodelab/model/open/source.h"

namespace decodelab {

// `name` is the id or folder of the model's tokenizer.
ChatSource ChatSourceOf(const ModelSource& model, std::string name);

// Both refuse a token that the model lacks.
std::vector<Token> CheckTokens(const ModelSource& model, std::vector<Token> tokens);
std::vector<Token> EncodeFor(const ModelSource& model, std::string_view text, TextKind kind);

// The tokens of a prompt that has been built: its own, or those of its text.
std::vector<Token> EncodePrompt(const Tokenizer& tokenizer, const Prompt& prompt);

// The prompt's tokens, leaving room in the context for `new_tokens`. An empty prompt is the model's
// start token, or its end token if it has none. One that is too long is refused, unless `truncate`
// is set: it then loses what follows its start tokens.
std::vector<Token> FitPrompt(const ModelSource& model, const Prompt& prompt, size_t new_tokens,
                             bool truncate);

}  // namespace decodelab
