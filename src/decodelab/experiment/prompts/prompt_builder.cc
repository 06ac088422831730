#include "decodelab/experiment/prompts/prompt_builder.h"

#include <csignal>
#include <map>
#include <utility>

#include "decodelab/base/strings.h"
#include "decodelab/base/system/log.h"
#include "decodelab/base/system/python_child.h"
#include "decodelab/experiment/prompts/messages.h"
#include "decodelab/experiment/prompts/prompt_template.h"
#include "decodelab/experiment/prompts/turn_end.h"

namespace decodelab {
namespace {

// A run holds several copies of each prompt, and its tokens.
constexpr int64_t kMemoryForEachByte = 8;
constexpr size_t kBytesOfEmptyPrompt = 128;

// The child's reply to its next request, which is about `place`.
Json NextChatReply(PythonChild& child, const std::string& place) {
  std::string line;
  try {
    line = child.NextLine().value_or("");
  } catch (const UserError&) {
    // A timer ends the child with this signal, so the child cannot say so itself.
    if (child.status() != 128 + SIGPROF) throw;
    Refuse("{} ran past its time limit; mend the template, which may loop without end", place);
  }
  Json reply = ParseJson(line, "Python's reply for " + place);
  if (reply.contains("error")) Refuse("{} {}", place, reply["error"].get<std::string>());
  return reply;
}

}  // namespace

PromptBuilder::PromptBuilder(int64_t memory_bytes) : memory_bytes_(memory_bytes) {}

void PromptBuilder::Charge(size_t bytes) {
  held_bytes_ += bytes;
  if (std::cmp_less_equal(held_bytes_, memory_bytes_ / kMemoryForEachByte)) return;
  Refuse(
      "with their templates and system messages, the prompts do not fit in --memory {}; raise "
      "--memory, or read fewer prompts with `limit`",
      FormatBytes(memory_bytes_));
}

void PromptBuilder::WarnOnce(const std::string& kind, const std::string& message) {
  if (warned_.insert(kind).second) Warn(message);
}

void PromptBuilder::FillTemplate(std::span<Prompt> prompts, const std::string& text) {
  const PromptTemplate prompt_template(text);
  for (Prompt& prompt : prompts) {
    if (prompt.tokens) continue;
    std::string filled = prompt_template.Fill(prompt);
    Charge(filled.size());
    if (prompt.form == Prompt::kText) {
      Json other = ParseOwnJson(prompt.other_fields);
      other.emplace("record_prompt", prompt.text);
      prompt.other_fields = DumpJson(other);
    }
    prompt.text = std::move(filled);
    prompt.form = Prompt::kText;
  }
}

void PromptBuilder::UseChatTemplate(const ChatSource& source, const PromptFormat& format) {
  if (!subjects_.empty() && files_ == &source.files && format_ == format) return;
  files_ = &source.files;
  format_ = format;
  const Json templates = ReadChatTemplates(source);
  if (templates.empty()) {
    Refuse(
        "{} has no chat template, in chat_template.jinja or tokenizer_config.json, so it cannot "
        "take a chat. Use a model that was tuned for chat, or write the prompt out with `template`",
        source.name);
  }
  const Json variables = format.variables.empty() ? Json::object() : ParseOwnJson(format.variables);
  const Json request{{"templates", templates},
                     {"special_tokens", ReadSpecialTokenVariables(source)},
                     {"variables", variables},
                     {"date", format.date}};
  requests_ += DumpJson(request) + '\n';
  subjects_.push_back({"the chat template of " + source.name, &source.tokenizer, nullptr});
}

void PromptBuilder::AddChat(Prompt& prompt, const PromptFormat& format) {
  Conversation conversation = ReadConversation(prompt, format);
  for (const auto& [kind, message] : conversation.warnings) WarnOnce(kind, message);
  const Json request{{"messages", conversation.messages},
                     {"tools", conversation.tools},
                     {"variables", conversation.variables},
                     {"continue", EndsWithAssistant(conversation.messages)}};
  requests_ += DumpJson(request) + '\n';
  subjects_.push_back({subjects_.back().template_name, subjects_.back().tokenizer, &prompt});

  Json other = ParseOwnJson(prompt.other_fields);
  if (prompt.form != Prompt::kMessages && other.contains("messages")) {
    other.emplace("record_messages", Json(other["messages"]));
  }
  other["messages"] = std::move(conversation.messages);
  prompt.other_fields = DumpJson(other);
  Charge(prompt.other_fields.size());
}

void PromptBuilder::Add(std::span<Prompt> prompts, const PromptFormat& format,
                        const ChatSource& source) {
  if (!format.prompt_template.empty() && PromptTemplate(format.prompt_template).fields().empty()) {
    WarnOnce("no field",
             "a template names no field, so every record gives the same prompt; write a field "
             "with single braces, as in {prompt}");
  }
  AddAnyTemplate(prompts, format, source);
}

void PromptBuilder::AddAnyTemplate(std::span<Prompt> prompts, const PromptFormat& format,
                                   const ChatSource& source) {
  for (const Prompt& prompt : prompts) {
    Charge(kBytesOfEmptyPrompt + prompt.text.size() + prompt.other_fields.size());
  }
  if (!format.prompt_template.empty()) FillTemplate(prompts, format.prompt_template);
  for (Prompt& prompt : prompts) {
    if (prompt.tokens && format.Rewrites()) {
      WarnOnce("tokens", fmt::format("prompt '{}' has prompt_tokens. The model sees such tokens as "
                                     "they are, without `template` or `chat`",
                                     prompt.id));
    } else if (format.MakesChat(prompt)) {
      UseChatTemplate(source, format);
      AddChat(prompt, format);
    } else if (!format.system.empty()) {
      WarnOnce("plain", fmt::format("prompt '{}' is not a conversation. Without `chat`, such a "
                                    "prompt does not get the message in `system`",
                                    prompt.id));
    }
  }
}

void PromptBuilder::RenderChats() {
  const size_t free_bytes = static_cast<size_t>(memory_bytes_ / kMemoryForEachByte) - held_bytes_;
  const Json limits{{"bytes_each", kMaxBuiltPromptBytes}, {"bytes_in_all", free_bytes}};
  PythonChild child("chat_template", DumpJson(limits) + '\n' + std::exchange(requests_, ""),
                    "render chats");
  std::map<std::string, PromptIds> doubts;  // By the text of the warning.
  for (const auto& [name, tokenizer, prompt] : std::exchange(subjects_, {})) {
    if (prompt == nullptr) {
      const Json reply = NextChatReply(child, name);
      for (const std::string& variable : reply.at("unread").get<Strings>()) {
        const std::string warning =
            fmt::format("chat_variables sets {}, which {} never reads", variable, name);
        WarnOnce(warning, warning);
      }
      continue;
    }
    const Json reply = NextChatReply(child, fmt::format("prompt '{}': {}", prompt->id, name));
    prompt->text = reply.at("text");
    prompt->turn_end = FindTurnEnd(reply.at("endings").get<Strings>(), *tokenizer);
    prompt->form = Prompt::kChat;
    for (const std::string& doubt : reply.at("doubts").get<Strings>()) {
      doubts[fmt::format("{} {}", name, doubt)].Add(prompt->id);
    }
  }
  for (const auto& [doubt, ids] : doubts) WarnOnce(doubt, fmt::format("{}: {}", ids.Show(), doubt));
}

void PromptBuilder::Finish() {
  if (!subjects_.empty()) RenderChats();
  held_bytes_ = 0;
}

Prompt BuildPrompt(std::string text, const PromptFormat& format, const ChatSource& source,
                   int64_t memory_bytes) {
  Prompt prompt{.id = "1", .text = std::move(text)};
  if (!format.chat && !format.ChatSetting().empty()) RefuseWithoutChat(format.ChatSetting());
  if (!format.Rewrites()) return prompt;
  if (!IsUtf8(prompt.text)) {
    Refuse("the prompt is not valid UTF-8, which `template` and `chat` need");
  }
  PromptBuilder builder(memory_bytes);
  builder.Add({&prompt, 1}, format, source);
  builder.Finish();
  return prompt;
}

}  // namespace decodelab
