#include "decodelab/experiment/prompts/fitting.h"

#include <algorithm>
#include <utility>

#include "decodelab/base/errors.h"

namespace decodelab {
namespace {

Token TokenForEmptyPrompt(const ModelSource& model) {
  const std::optional<Token> bos = model.tokenizer().bos_token();
  if (bos && std::cmp_less(*bos, model.info().vocabulary)) return *bos;
  if (model.info().end_tokens.empty()) {
    Refuse("it is empty, and the model has no start token and no end-of-text token");
  }
  return model.info().end_tokens[0];
}

// How many of the first tokens are start tokens, without which some models write nonsense.
size_t CountStartTokens(const Tokenizer& tokenizer, const Prompt& prompt,
                        const std::vector<Token>& tokens) {
  const std::vector<Token>& start = tokenizer.start_tokens();
  const bool has_them = std::ranges::mismatch(start, tokens).in1 == start.end();
  if (has_them && !start.empty()) return start.size();
  // A chat template may write one that the tokenizer would not put before plain text.
  return prompt.form == Prompt::kChat && tokens[0] == tokenizer.bos_token() ? 1 : 0;
}

}  // namespace

ChatSource ChatSourceOf(const ModelSource& model, std::string name) {
  return {model.tokenizer_files(), model.tokenizer(), std::move(name)};
}

std::vector<Token> CheckTokens(const ModelSource& model, std::vector<Token> tokens) {
  for (const Token token : tokens) {
    if (token >= 0 && std::cmp_less(token, model.info().vocabulary)) continue;
    Refuse(
        "token {} is outside the model's vocabulary of {}; check the tokenizer and prompt_tokens",
        token, model.info().vocabulary);
  }
  return tokens;
}

std::vector<Token> EncodeFor(const ModelSource& model, std::string_view text, TextKind kind) {
  return CheckTokens(model, model.tokenizer().Encode(text, kind));
}

std::vector<Token> EncodePrompt(const Tokenizer& tokenizer, const Prompt& prompt) {
  Assert(prompt.form == Prompt::kText || prompt.form == Prompt::kChat, "the prompt has been built");
  if (prompt.tokens) return *prompt.tokens;
  const TextKind kind = prompt.form == Prompt::kChat ? TextKind::kChat : TextKind::kPrompt;
  return tokenizer.Encode(prompt.text, kind);
}

std::vector<Token> FitPrompt(const ModelSource& model, const Prompt& prompt, size_t new_tokens,
                             bool truncate) {
  return At(fmt::format("prompt '{}'", prompt.id), [&] {
    const size_t context = model.info().context;
    std::vector<Token> tokens = EncodePrompt(model.tokenizer(), prompt);
    if (tokens.empty()) tokens = {TokenForEmptyPrompt(model)};
    if (tokens.size() + new_tokens > context) {
      const size_t kept = CountStartTokens(model.tokenizer(), prompt, tokens);
      if (kept + new_tokens >= context) {
        Refuse("{} new tokens leave no room for it in the model's context of {}; ask for fewer",
               new_tokens, context);
      }
      if (!truncate) {
        Refuse(
            "its {} tokens and {} new ones exceed the model's context of {}; ask for fewer, or "
            "set `truncate: left` to drop its start",
            tokens.size(), new_tokens, context);
      }
      const auto first_dropped = tokens.begin() + static_cast<ptrdiff_t>(kept);
      const auto excess = static_cast<ptrdiff_t>(tokens.size() + new_tokens - context);
      tokens.erase(first_dropped, first_dropped + excess);
    }
    tokens.shrink_to_fit();
    return CheckTokens(model, std::move(tokens));
  });
}

}  // namespace decodelab
