#include "decodelab/experiment/prompts/choices.h"

#include <algorithm>

#include "decodelab/api/options.h"
#include "decodelab/base/strings.h"
#include "decodelab/experiment/prompts/fitting.h"
#include "decodelab/experiment/prompts/record.h"

namespace decodelab {
namespace {

constexpr size_t kMostChoices = 1000;
constexpr std::string_view kWhiteSpace = " \t\r\n";

// A table's cell holds a list as JSON, or as Python prints it.
Json ListOfChoices(const Record& record, const std::string& field) {
  const Json* value = record.Find(field);
  if (value == nullptr) record.RefuseMissing(field, option::kChoicesField.name);
  Json list = *value;
  if (value->is_string()) list = TryParseJson(PythonListToJson(value->get<std::string>()));
  if (list.is_array()) return list;
  const bool has_texts = value->is_object() && value->contains("text");
  Refuse("{}: {} must be a list of texts, not {:.60}{}", record.place, field, DumpJson(*value),
         has_texts ? fmt::format("; write choices_field: {}.text", field) : "");
}

bool StartsWithSpace(std::string_view text) { return text.find_first_of(kWhiteSpace) == 0; }

}  // namespace

Strings ReadChoices(const PromptInfo& prompt, const std::string& field) {
  const std::string place = fmt::format("prompt '{}'", prompt.id);
  const Json list = ListOfChoices({ParseJson(prompt.fields, place), place}, field);
  if (list.empty() || list.size() > kMostChoices) {
    Refuse("{}: {} must have from 1 to {} choices, not {}", place, field, kMostChoices,
           list.size());
  }
  Strings choices = Record{Json{{field, list}}, place}.Texts(field);
  if (std::ranges::count(choices, "") > 0) {
    Refuse("{}: one of its {} is empty, and so would always be the likeliest", place, field);
  }
  return choices;
}

TokenizedChoices TokenizeChoices(const Prompt& prompt, const Settings& cell,
                                 const Tokenizer& tokenizer) {
  TokenizedChoices result{prompt, {}};
  Prompt& context = result.prompt;
  std::string text = prompt.text;
  if (prompt.tokens) text = tokenizer.Decode(*prompt.tokens, TextKind::kContinuation);
  const size_t kept = text.find_last_not_of(kWhiteSpace) + 1;
  const bool takes_delimiter = kept == text.size() && prompt.form != Prompt::kChat;
  // The tokens that a record gives stay as they are.
  const std::string moved = prompt.tokens ? "" : text.substr(kept);
  if (!prompt.tokens) context.text.resize(kept);

  const std::vector<Token> start = EncodePrompt(tokenizer, context);
  for (const std::string& choice : ReadChoices(prompt.Info(), cell.Get(option::kChoicesField))) {
    const bool is_joined = takes_delimiter && !StartsWithSpace(choice);
    const std::string rest = (is_joined ? cell.Get(option::kChoicesDelimiter) : moved) + choice;
    const Prompt whole{.id = prompt.id, .text = context.text + rest, .form = prompt.form};
    std::vector<Token> tokens = EncodePrompt(tokenizer, whole);
    const auto [in_start, in_whole] = std::ranges::mismatch(start, tokens);
    if (!prompt.tokens && in_start == start.end() && in_whole != tokens.end()) {
      tokens.erase(tokens.begin(), in_whole);
    } else {
      tokens = tokenizer.Encode(rest, TextKind::kContinuation);
    }
    result.choices.push_back(std::move(tokens));
  }
  return result;
}

}  // namespace decodelab
