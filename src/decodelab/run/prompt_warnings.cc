#include "decodelab/run/prompt_warnings.h"

#include <algorithm>
#include <utility>

#include "decodelab/base/errors.h"
#include "decodelab/base/strings.h"
#include "decodelab/base/system/log.h"
#include "decodelab/experiment/prompts/fitting.h"
#include "decodelab/experiment/prompts/messages.h"

namespace decodelab {
namespace {

bool DecodesTo(const std::vector<Token>& tokens, const std::string& text,
               const Tokenizer& tokenizer) {
  const auto known = [&](Token token) { return std::cmp_less(token, tokenizer.pieces().size()); };
  if (!std::ranges::all_of(tokens, known)) return false;
  // The text need not show a start token, or a space that the tokenizer puts first.
  const std::string decoded = RepairUtf8(tokenizer.Decode(tokens, TextKind::kContinuation));
  if (!decoded.ends_with(text)) return false;
  std::string_view before(decoded.data(), decoded.size() - text.size());
  const std::string start = tokenizer.Decode(tokenizer.start_tokens(), TextKind::kContinuation);
  if (before.starts_with(start)) before.remove_prefix(start.size());
  return before.empty() ||
         (before == " " && tokenizer.Decode(tokens, TextKind::kPrompt) != decoded);
}

// A space that a chat template writes is how the model was trained, and no fault of the prompt.
bool EndsInOwnSpace(const Prompt& prompt) {
  if (!prompt.text.ends_with(' ')) return false;
  if (prompt.form != Prompt::kChat) return true;
  const Json messages = ParseOwnJson(prompt.other_fields).at("messages");
  return EndsWithAssistant(messages) && messages.back().at("content") != Json("");
}

}  // namespace

void PromptWarnings::Check(const Prompt& prompt, const ModelSource& model) {
  if (!prompt.tokens) {
    if (EndsInOwnSpace(prompt)) trailing_space_.Add(prompt.id);
  } else if (!prompt.text.empty() && !DecodesTo(*prompt.tokens, prompt.text, model.tokenizer())) {
    other_tokens_.Add(prompt.id);
  }
}

void PromptWarnings::CheckFit(const Prompt& prompt, const ModelSource& model, size_t kept,
                              size_t new_tokens) {
  if (prompt.form != Prompt::kChat || kept + new_tokens < model.info().context) return;
  if (EncodePrompt(model.tokenizer(), prompt).size() > kept) truncated_chats_.Add(prompt.id);
}

void PromptWarnings::Report() const {
  if (!truncated_chats_.empty()) {
    Warn(truncated_chats_.Show() +
         " is a chat that `truncate: left` cuts. It loses its first header, and some or all of any "
         "system message; shorten its messages, or ask for fewer new tokens");
  }
  if (!trailing_space_.empty()) {
    Warn(trailing_space_.Show() +
         " ends in a space. It is kept, but a space is usually part of the token after it, so this "
         "changes the tokens");
  }
  if (!other_tokens_.empty()) {
    Warn(other_tokens_.Show() +
         " has prompt_tokens that do not decode to its text. The model sees the tokens; remove "
         "them to use the text");
  }
}

void WarnIfChatIsUnused(const ChatSource& source) {
  if (!HasChatTemplate(source)) return;
  Warn(fmt::format(
      "{} has a chat template, but the prompts are plain text. Set `chat` to true if the model was "
      "tuned for chat, or to false to go on without this warning",
      source.name));
}

}  // namespace decodelab
