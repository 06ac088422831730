#include "decodelab/experiment/prompts/chat_renderer.h"

#include <cerrno>
#include <csignal>
#include <system_error>

#include "decodelab/base/files.h"
#include "decodelab/base/strings.h"
#include "decodelab/base/system/build.h"
#include "decodelab/base/system/process.h"
#include "decodelab/experiment/prompts/messages.h"
#include "decodelab/experiment/prompts/prompts.h"
#include "decodelab/experiment/prompts/turn_end.h"

namespace decodelab {
namespace {

constexpr const char* kNeedsPython =
    "Chats need a Python with jinja2 3.1.6 or later; name one in DECODELAB_PYTHON";

ProcessResult RunChatScript(const std::string& requests, size_t max_bytes) {
  Strings command = PythonChildCommand("chat_template");
  command.insert(command.end(), {std::to_string(kMaxBuiltPromptBytes), std::to_string(max_bytes)});
  std::optional<ProcessResult> result = RunProcess(command, requests);
  if (!result) {
    const std::string reason = std::generic_category().message(errno);
    Refuse("{} could not be started: {}. {}", command[0], reason, kNeedsPython);
  }
  return std::move(*result);
}

// For a child that ended with no reply to the request at `place`.
[[noreturn]] void RefuseSilentChild(const std::string& place, int status) {
  if (status == 128 + SIGPROF) {
    Refuse("{} ran past its time limit; mend the template, which may loop without end", place);
  }
  const std::string python = ReportPython()[0];
  if (status > 128) Refuse("{}: {} was ended by signal {}", place, python, status - 128);
  Refuse("{} ended with status {} and rendered no chat. {}", python, status, kNeedsPython);
}

}  // namespace

void ChatRenderer::Use(const ChatSource& source, const PromptFormat& format) {
  if (files_ == &source.files && format_ == format) return;
  files_ = &source.files;
  tokenizer_ = &source.tokenizer;
  format_ = format;
  const Json templates = ReadChatTemplates(source);
  if (templates.empty()) {
    Refuse(
        "{} has no chat template, in chat_template.jinja or tokenizer_config.json, so it cannot "
        "take a chat. Use a model that was tuned for chat, or write the prompt out with `template`",
        source.name);
  }
  const Json variables = format.variables.empty() ? Json::object() : Json::parse(format.variables);
  const Json request{{"templates", templates},
                     {"special_tokens", ReadSpecialTokenVariables(source)},
                     {"variables", variables},
                     {"date", format.date}};
  requests_ += DumpJson(request) + '\n';
  model_ = source.name;
  subjects_.push_back({model_, std::nullopt, tokenizer_});
}

void ChatRenderer::Add(const std::string& prompt_id, const Conversation& conversation) {
  const Json request{{"messages", conversation.messages},
                     {"tools", conversation.tools},
                     {"variables", conversation.variables},
                     {"continue", EndsWithAssistant(conversation.messages)}};
  requests_ += DumpJson(request) + '\n';
  subjects_.push_back({model_, prompt_id, tokenizer_});
}

ChatRenderer::Result ChatRenderer::Render(size_t max_bytes) const {
  Result result;
  if (subjects_.empty()) return result;
  const ProcessResult child = RunChatScript(requests_, max_bytes);
  std::string_view replies = child.output;
  for (const auto& [model, id, tokenizer] : subjects_) {
    const std::string name = "the chat template of " + model;
    const std::string place = id ? fmt::format("prompt '{}': {}", *id, name) : name;
    const size_t end = replies.find('\n');
    if (end == std::string_view::npos) RefuseSilentChild(place, child.status);
    const Json reply = Json::parse(replies.substr(0, end), nullptr, /*allow_exceptions=*/false);
    replies.remove_prefix(end + 1);

    if (id && reply.contains("text")) {
      result.chats.push_back(
          {reply["text"], FindTurnEnd(reply.at("endings").get<Strings>(), *tokenizer)});
      for (const Json& doubt : reply.at("doubts")) {
        result.doubts[fmt::format("{} {}", name, doubt.get<std::string>())].Add(*id);
      }
    } else if (reply.contains("unread")) {
      for (const Json& variable : reply["unread"]) {
        result.warnings.push_back(fmt::format("chat_variables sets {}, which {} never reads",
                                              variable.get<std::string>(), place));
      }
    } else if (reply.contains("error")) {
      Refuse("{} {}", place, reply["error"].get<std::string>());
    } else if (reply.contains("import_error")) {
      Refuse("{}: {}. {}", ReportPython()[0], reply["import_error"].get<std::string>(),
             kNeedsPython);
    } else {
      RefuseSilentChild(place, child.status);
    }
  }
  return result;
}

}  // namespace decodelab
