#include "decodelab/experiment/prompts/prompt_builder.h"

#include <utility>

#include "decodelab/base/strings.h"
#include "decodelab/base/system/log.h"
#include "decodelab/experiment/prompts/prompt_template.h"

namespace decodelab {
namespace {

// A run holds several copies of each prompt, and its tokens.
constexpr int64_t kMemoryForEachByte = 8;
constexpr size_t kBytesOfEmptyPrompt = 128;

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
  if (prompt_template.fields().empty()) {
    WarnOnce("no field",
             "a template names no field, so every record gives the same prompt; write a field "
             "with single braces, as in {prompt}");
  }
  for (Prompt& prompt : prompts) {
    if (prompt.tokens) continue;
    std::string filled = prompt_template.Fill(prompt);
    Charge(filled.size());
    if (prompt.form == Prompt::kText) {
      Json other = Json::parse(prompt.other_fields);
      other.emplace("record_prompt", prompt.text);
      prompt.other_fields = DumpJson(other);
    }
    prompt.text = std::move(filled);
    prompt.form = Prompt::kText;
  }
}

void PromptBuilder::AddChat(Prompt& prompt, const PromptFormat& format) {
  Conversation conversation = ReadConversation(prompt, format);
  for (const auto& [kind, message] : conversation.warnings) WarnOnce(kind, message);
  renderer_.Add(prompt.id, conversation);
  chats_.push_back(&prompt);

  Json other = Json::parse(prompt.other_fields);
  if (prompt.form != Prompt::kMessages && other.contains("messages")) {
    other.emplace("record_messages", Json(other["messages"]));
  }
  other["messages"] = std::move(conversation.messages);
  prompt.other_fields = DumpJson(other);
  Charge(prompt.other_fields.size());
}

void PromptBuilder::Add(std::span<Prompt> prompts, const PromptFormat& format,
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
      renderer_.Use(source, format);
      AddChat(prompt, format);
    } else if (!format.system.empty()) {
      WarnOnce("plain", fmt::format("prompt '{}' is not a conversation. Without `chat`, such a "
                                    "prompt does not get the message in `system`",
                                    prompt.id));
    }
  }
}

void PromptBuilder::Finish() {
  const size_t free_bytes = static_cast<size_t>(memory_bytes_ / kMemoryForEachByte) - held_bytes_;
  ChatRenderer::Result result = std::exchange(renderer_, {}).Render(free_bytes);
  for (const std::string& warning : result.warnings) WarnOnce(warning, warning);
  for (const auto& [doubt, ids] : result.doubts) {
    WarnOnce(doubt, fmt::format("{}: {}", ids.Show(), doubt));
  }
  for (size_t i = 0; i < chats_.size(); ++i) {
    chats_[i]->text = std::move(result.chats.at(i).text);
    chats_[i]->turn_end = std::move(result.chats[i].turn_end);
    chats_[i]->form = Prompt::kChat;
  }
  chats_.clear();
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
