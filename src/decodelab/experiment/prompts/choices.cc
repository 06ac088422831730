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

Strings TextsOf(const Json& list, const std::string& field, const std::string& place) {
  return Record{Json{{field, list}}, place}.Texts(field);
}

// As in "A, B, C, D". A record with fewer choices than others leaves the last columns empty.
Choices ChoicesInColumns(const Record& record, const std::string& field) {
  Choices choices;
  for (const std::string_view name : Split(field, ',')) {
    if (!record.Has(name)) record.RefuseMissing(Trim(name), option::kChoicesField.name);
    choices.texts.push_back(record.Text(name).value_or(""));
  }
  while (!choices.texts.empty() && choices.texts.back().empty()) choices.texts.pop_back();
  return choices;
}

// Gives {"text": [...], "label": [...]} for each way of writing choices with labels.
Json WithLabelsApart(const Json& given) {
  if (given.is_object() && given.contains("text")) return given;
  Json apart{{"text", Json::array()}, {"label", Json::array()}};
  for (const auto& [key, item] : given.items()) {
    const bool has_label = item.is_object() && item.contains("text") && item.contains("label");
    apart["text"].push_back(has_label ? item["text"] : item);
    if (has_label) apart["label"].push_back(item["label"]);
    if (!has_label && given.is_object()) apart["label"].push_back(key);
  }
  return apart;
}

// A table's cell holds its choices as JSON, or as Python prints them.
Choices ChoicesInField(const Record& record, const std::string& field) {
  const Json* value = record.Find(field);
  if (value == nullptr) record.RefuseMissing(field, option::kChoicesField.name);
  Json given = *value;
  if (value->is_string()) {
    const std::string text = PythonListToJson(value->get<std::string>());
    // Only ParseJson limits the depth.
    if (TryParseJson(text).is_structured()) given = ParseJson(text, record.place);
  }
  if (!given.is_structured()) {
    Refuse(
        "{}: {} must be a list of texts, not {:.60}; if each choice has a column, name them all in "
        "one text, as in choices_field: A, B, C, D",
        record.place, field, DumpJson(*value));
  }
  const Json apart = WithLabelsApart(given);
  Choices choices{TextsOf(apart["text"], field, record.place),
                  TextsOf(apart.value("label", Json::array()), field, record.place)};
  if (!choices.labels.empty() && choices.labels.size() != choices.texts.size()) {
    Refuse("{}: {} must have one label for each choice", record.place, field);
  }
  return choices;
}

// A path such as choices.text stands for its parent, which has the labels too.
std::string WholeField(const PromptInfo& prompt, const std::string& field) {
  const std::string parent = field.substr(0, field.rfind('.'));
  return field.ends_with(".text") && prompt.Field(parent) ? parent : field;
}

bool StartsWithSpace(std::string_view text) { return text.find_first_of(kWhiteSpace) == 0; }

}  // namespace

Choices ReadChoices(const PromptInfo& prompt, const std::string& field) {
  const std::string place = fmt::format("prompt '{}'", prompt.id);
  const Record record{ParseJson(prompt.fields, place), place};
  const bool names_columns = field.find(',') != std::string::npos && !record.Has(field);
  Choices choices = names_columns ? ChoicesInColumns(record, field)
                                  : ChoicesInField(record, WholeField(prompt, field));
  if (choices.texts.empty() || choices.texts.size() > kMostChoices) {
    Refuse("{}: {} must have from 1 to {} choices, not {}", place, field, kMostChoices,
           choices.texts.size());
  }
  if (std::ranges::count(choices.texts, "") > 0) {
    Refuse("{}: a choice in {} is empty, and so would always be the likeliest", place, field);
  }
  return choices;
}

bool HasChoices(const PromptInfo& prompt, const std::string& field) {
  return prompt.Field(WholeField(prompt, field)) || prompt.Field(field.substr(0, field.find(',')));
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
  const Choices choices = ReadChoices(prompt.Info(), cell.Get(option::kChoicesField));
  for (const std::string& choice : choices.texts) {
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
