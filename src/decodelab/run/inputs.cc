#include "decodelab/run/inputs.h"

#include "decodelab/base/errors.h"

namespace decodelab {

std::vector<Token> CheckTokens(const ModelSource& model, std::vector<Token> tokens) {
  for (const Token token : tokens) {
    if (token >= 0 && std::cmp_less(token, model.info().vocabulary)) continue;
    Refuse(
        "token {} is outside the model's vocabulary of {}; check the tokenizer and prompt_tokens",
        token, model.info().vocabulary);
  }
  return tokens;
}

std::vector<Token> EncodeFor(const ModelSource& model, std::string_view text) {
  return CheckTokens(model, model.tokenizer().Encode(text));
}

std::vector<Token> FitPrompt(const ModelSource& model, const Prompt& prompt, size_t new_tokens,
                             bool truncate) {
  return At(fmt::format("prompt '{}'", prompt.id), [&] {
    const ModelInfo& info = model.info();
    std::vector<Token> tokens =
        prompt.tokens ? *prompt.tokens : model.tokenizer().Encode(prompt.text);
    if (tokens.empty()) {
      if (info.end_tokens.empty()) Refuse("it is empty, and the model has no end-of-text token");
      tokens = {info.end_tokens[0]};
    }
    if (new_tokens >= info.context) {
      Refuse("{} new tokens leave no room for it in the model's context of {}; ask for fewer",
             new_tokens, info.context);
    }
    if (const size_t room = info.context - new_tokens; tokens.size() > room) {
      if (!truncate) {
        Refuse(
            "its {} tokens and {} new ones exceed the model's context of {}; ask for fewer, or "
            "set `truncate: left` to drop its start",
            tokens.size(), new_tokens, info.context);
      }
      tokens.erase(tokens.begin(), tokens.end() - static_cast<ptrdiff_t>(room));
    }
    tokens.shrink_to_fit();
    return CheckTokens(model, std::move(tokens));
  });
}

}  // namespace decodelab
