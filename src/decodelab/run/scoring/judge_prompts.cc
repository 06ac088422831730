#include "decodelab/run/scoring/judge_prompts.h"

#include <algorithm>
#include <utility>

#include "decodelab/base/strings.h"
#include "decodelab/experiment/prompts/fitting.h"
#include "decodelab/experiment/prompts/messages.h"
#include "decodelab/experiment/prompts/prompt_builder.h"

namespace decodelab {
namespace {

std::string TextOfMessage(const Json& message) {
  const Json content = message.value("content", Json());
  if (content.is_string()) return content.get<std::string>();
  std::string text;
  for (const Json& part : content) {
    if (!part.contains("text") || !part["text"].is_string()) continue;
    text += (text.empty() ? "" : "\n") + part["text"].get<std::string>();
  }
  return text;
}

// Results do not record whether a prompt was a conversation, and a plain prompt may have unused
// `messages` beside it. In a conversation, the prompt wraps the user's last message.
bool WrapsMessages(std::string_view prompt, const Json& messages) {
  std::string asked;
  for (const Json& message : messages) {
    if (!message.contains("role")) return false;
    if (message["role"] == "user") asked = Trim(TextOfMessage(message));
  }
  const std::string_view first_line = std::string_view(asked).substr(0, asked.find('\n'));
  return Trim(prompt).size() > asked.size() && prompt.find(first_line) != std::string_view::npos;
}

std::string ConversationOf(const SavedSet& set, const Settings& columns) {
  const Record record{ParseOwnJson(set.prompt_fields), fmt::format("prompt '{}'", set.prompt_id)};
  const Json messages = record.fields.value("messages", Json());
  if (!messages.is_array() || messages.empty() || !messages[0].contains("role")) return "";
  const Value* chat = columns.Find(option::kChat.name);
  const bool is_set = chat != nullptr && *chat == Value(true);
  if (!is_set && !WrapsMessages(set.prompt_text, messages)) return "";

  Json fields{{"messages", messages}};
  if (const Json* variables = record.Find("chat_template_kwargs")) {
    fields["chat_template_kwargs"] = *variables;
  }
  const Json* tools = record.Find("tools");
  const bool are_objects =
      tools != nullptr && tools->is_array() && std::ranges::all_of(*tools, &Json::is_object);
  if (are_objects || (tools != nullptr && IsListAsText(*tools))) fields["tools"] = *tools;
  return DumpJson(fields);
}

// In a stored folder, the column may be a user's own setting of that name and of another type.
std::string TextColumn(const Settings& columns, const Option<std::string>& option) {
  const Value* value = columns.Find(option.name);
  const auto* text = value != nullptr ? std::get_if<std::string>(value) : nullptr;
  return text != nullptr ? *text : option.fallback;
}

// A judge that has no chat template reads each message as a line.
std::string AsPlainText(const Json& messages) {
  std::string text;
  for (const Json& message : messages) text += TextOfMessage(message) + '\n';
  if (EndsWithAssistant(messages)) text.pop_back();
  return text;
}

// A text with a marker in it has been through a chat template already.
bool HasMarker(const std::string& text, const Tokenizer& tokenizer) {
  return std::ranges::any_of(tokenizer.Encode(text, TextKind::kContinuation),
                             [&](Token token) { return tokenizer.IsMarker(token); });
}

std::vector<Token> EndTokensAfter(const Prompt& prompt, const ModelInfo& judge) {
  std::vector<Token> tokens = judge.end_tokens;
  const std::optional<Token> turn_end = prompt.turn_end.token;
  if (turn_end && std::cmp_less(*turn_end, judge.vocabulary)) {
    tokens.insert(tokens.begin(), *turn_end);
  }
  return tokens;
}

}  // namespace

Hash128 SavedPrompt::Hash() const {
  Hasher hasher;
  hasher.Field(text).Field(tokens).Field(tokenizer_hash);
  return hasher.Field(chat).Field(format.variables).Field(format.date).Short();
}

SavedPrompt SavedPromptOf(const SavedSet& set) {
  SavedPrompt saved{set.prompt_id,
                    std::string(set.prompt_text),
                    {set.prompt_tokens.begin(), set.prompt_tokens.end()}};
  if (set.settings == nullptr) return saved;
  const Settings& columns = *set.settings;
  saved.tokenizer_hash = set.tokenizer_hash;
  saved.chat = ConversationOf(set, columns);
  saved.format.variables = TextColumn(columns, option::kChatVariables);
  saved.format.date = TextColumn(columns, option::kChatDate);
  return saved;
}

std::vector<JudgePrompt> BuildJudgePrompts(const std::vector<const SavedPrompt*>& saved,
                                           const ModelSource& judge, const std::string& name,
                                           int64_t memory_bytes) {
  const ChatSource source = ChatSourceOf(judge, name);
  const Tokenizer& tokenizer = judge.tokenizer();
  const bool has_template = HasChatTemplate(source);
  std::vector<JudgePrompt> built(saved.size());
  PromptBuilder builder(memory_bytes);
  for (size_t i = 0; i < saved.size(); ++i) {
    const SavedPrompt& each = *saved[i];
    Prompt& prompt = built[i].prompt;
    prompt = {each.id, each.text};
    if (has_template && !each.chat.empty()) {
      prompt = {.id = each.id, .other_fields = each.chat, .form = Prompt::kMessages};
      builder.Add({&prompt, 1}, each.format, source);
    } else if (has_template && each.tokens.empty() && !HasMarker(each.text, tokenizer)) {
      builder.Add({&prompt, 1}, {.chat = true}, source);
    } else if (!each.chat.empty() && each.tokenizer_hash != tokenizer.hash()) {
      prompt.text = AsPlainText(ParseOwnJson(each.chat).at("messages"));
    }
  }
  builder.Finish();
  for (size_t i = 0; i < saved.size(); ++i) {
    Prompt& prompt = built[i].prompt;
    // The saved tokens also show what truncation left, and any that the record gave.
    const bool is_as_saved =
        saved[i]->tokenizer_hash == tokenizer.hash() && prompt.text == saved[i]->text;
    prompt.tokens = is_as_saved ? saved[i]->tokens : EncodePrompt(tokenizer, prompt);
    built[i].end_tokens = EndTokensAfter(prompt, judge.info());
  }
  return built;
}

}  // namespace decodelab
