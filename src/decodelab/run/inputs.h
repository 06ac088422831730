// Fitting a prompt to a model.
#pragma once

#include <vector>

#include "decodelab/backends/source.h"
#include "decodelab/prompts/prompts.h"

namespace decodelab {

// Both refuse a token that the model lacks.
std::vector<Token> CheckTokens(const ModelSource& model, std::vector<Token> tokens);
std::vector<Token> EncodeFor(const ModelSource& model, std::string_view text);

// The prompt's tokens, leaving room in the context for `new_tokens`. An empty prompt starts from
// end-of-text. One that is too long loses its start if `truncate`, and is refused otherwise.
std::vector<Token> FitPrompt(const ModelSource& model, const Prompt& prompt, size_t new_tokens,
                             bool truncate);

}  // namespace decodelab
