#include "decodelab/run/prompt_warnings.h"

#include <algorithm>
#include <utility>

#include "decodelab/base/errors.h"
#include "decodelab/base/strings.h"
#include "decodelab/system/log.h"

namespace decodelab {
namespace {

bool DecodesTo(const std::vector<Token>& tokens, const std::string& text,
               const Tokenizer& tokenizer) {
  const auto known = [&](Token token) { return std::cmp_less(token, tokenizer.pieces().size()); };
  return std::ranges::all_of(tokens, known) && RepairUtf8(tokenizer.Decode(tokens)) == text;
}

}  // namespace

void PromptWarnings::Ids::Add(const std::string& id) {
  if (all.empty()) first = id;
  all.insert(id);
}

std::string PromptWarnings::Ids::Show() const {
  if (all.size() == 1) return fmt::format("prompt '{}'", first);
  return fmt::format("prompt '{}' (and {} more)", first, all.size() - 1);
}

void PromptWarnings::Check(const Prompt& prompt, const ModelSource& model) {
  if (!prompt.tokens) {
    if (prompt.text.ends_with(' ')) trailing_space_.Add(prompt.id);
  } else if (!prompt.text.empty() && !DecodesTo(*prompt.tokens, prompt.text, model.tokenizer())) {
    other_tokens_.Add(prompt.id);
  }
}

void PromptWarnings::Report() const {
  if (!trailing_space_.all.empty()) {
    Warn(trailing_space_.Show() +
         " ends in a space. It is kept, but GPT-2 joins a space to the word after it, so this "
         "changes the tokens");
  }
  if (!other_tokens_.all.empty()) {
    Warn(other_tokens_.Show() +
         " has prompt_tokens that do not decode to its text. The model sees the tokens; remove "
         "them to use the text");
  }
}

}  // namespace decodelab
