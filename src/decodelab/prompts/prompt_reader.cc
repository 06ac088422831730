#include "decodelab/prompts/prompt_reader.h"

#include <fmt/ranges.h>

#include <algorithm>

#include "decodelab/base/strings.h"
#include "decodelab/base/values.h"
#include "decodelab/system/log.h"

namespace decodelab {
namespace {

constexpr const char* kTokensField = "prompt_tokens";

// The logs of APIs have a count under the name prompt_tokens.
bool HasTokenCount(const Record& record) {
  const Json* value = record.Find(kTokensField);
  if (value == nullptr) return false;
  return value->is_number() || (value->is_string() && ParseNumber(value->get<std::string>()));
}

bool HasTokenList(const Record& record) {
  return !HasTokenCount(record) && !record.Texts(kTokensField).empty();
}

// "prompt" or "text" if the record has that field, and otherwise "".
std::string UsualColumn(const Record& record) {
  if (record.Has("prompt")) return "prompt";
  if (record.Has("text")) return "text";
  return "";
}

// The fields that have no other meaning, and so could hold the prompt.
Strings CandidateColumns(const Record& record, const FieldNames& fields) {
  Strings taken{"id", "prompt_id", "reference", "continuation", kTokensField};
  for (const std::string& path : {fields.id, fields.reference}) {
    if (path.empty()) continue;
    taken.push_back(Lowercase(Trim(path)));
    taken.push_back(Split(taken.back(), '.')[0]);
  }
  Strings keys = record.Keys();
  std::erase_if(keys, [&](const std::string& key) {
    const std::string name = Lowercase(Trim(key));
    return std::ranges::count(taken, name) > 0 || name.starts_with("unnamed: ");
  });
  return keys;
}

void RefuseIfChat(const Record& record) {
  const Json* messages = record.Find("messages");
  if (messages == nullptr) return;
  const bool list_as_text = messages->is_string() && messages->get<std::string>().starts_with("[{");
  if (messages->is_array() || list_as_text) {
    Refuse(
        "{}: the record has `messages` and no prompt, and chats are not implemented; give it a "
        "`prompt`, or name one message, as in prompt_field: messages.0.content",
        record.place);
  }
}

// The record without the fields in `used`, in a form that reads back as the same prompt.
std::string OtherFields(const Record& record, const Strings& used, const Strings& references) {
  Json other = record.fields;
  for (const std::string& name : used) {
    if (!name.empty()) other.erase(record.KeyOf(name));
  }
  // A field that is left under one of these names would be taken for the part that it names.
  for (const std::string name : {"id", "prompt", "reference"}) {
    const auto shadow = other.find(record.KeyOf(name));
    if (shadow == other.end()) continue;
    Json value = std::move(*shadow);
    other.erase(shadow);
    const bool unused_prompt = name == "prompt" && !value.is_structured();
    if (!unused_prompt && record.Has(name)) other.emplace("record_" + name, std::move(value));
  }
  if (references.size() == 1) other["reference"] = references[0];
  if (references.size() > 1) other["reference"] = references;
  return DumpJson(other);
}

}  // namespace

std::string PromptReader::ChooseColumn(const Record& record) {
  std::string column = UsualColumn(record);
  if (column.empty()) {
    RefuseIfChat(record);
    if (HasTokenCount(record)) return "";
    // In YAML, a lone field is more likely a sentence with a colon in it.
    const bool yaml = record.syntax == Record::kYaml;
    const Strings candidates = CandidateColumns(record, fields_);
    if (candidates.empty() && record.Has(kTokensField)) return "";
    if (candidates.size() != 1 || yaml) {
      Refuse(
          "{}: cannot tell which of {:.400} holds the prompt; call it `prompt`, or set "
          "prompt_field{}",
          record.place, fmt::format("{}", record.Keys()),
          yaml ? ". Text with a colon needs quotes in YAML" : "");
    }
    column = candidates[0];
  }
  column_ = column;
  column_place_ = record.place;
  return column;
}

std::string PromptReader::TextField(const Record& record) {
  const bool named = !fields_.prompt.empty();
  if (record.syntax == Record::kBareText) {
    if (named && !record.Has(column_) && !warned_of_bare_text_) {
      Warn(fmt::format(
          "{}: prompt_field names '{}', but plain text has no columns and is taken whole",
          record.place, column_));
      warned_of_bare_text_ = true;
    }
    return "text";
  }

  const bool has_column = !column_.empty() && record.Has(column_);
  saw_prompt_field_ = saw_prompt_field_ || has_column;
  // The tokens are the prompt, so such a record has no say in the choice of the column.
  if (HasTokenList(record)) {
    if (has_column) return column_;
    return named ? "" : UsualColumn(record);
  }
  if (column_.empty()) return ChooseColumn(record);

  const std::string usual = named ? "" : UsualColumn(record);
  if (!usual.empty() && usual != column_) {
    Refuse("{}: this record has '{}', but {} has its prompt in '{}'; use one name throughout",
           record.place, usual, column_place_, column_);
  }
  if (has_column) return column_;
  if (named) record.RefuseMissing(column_, "prompt_field");
  RefuseIfChat(record);
  Refuse("{}: no '{}', where {} has its prompt; add it, or remove the record", record.place,
         column_, column_place_);
}

std::optional<std::vector<Token>> PromptReader::Tokens(const Record& record, bool has_text) {
  if (HasTokenCount(record)) {
    if (has_text) return std::nullopt;
    if (!warned_of_lone_token_ && !CandidateColumns(record, fields_).empty()) {
      Warn(fmt::format(
          "{}: prompt_tokens is one number with no text beside it, so it is taken as a token. If "
          "it is a count, name the text's column with prompt_field",
          record.place));
      warned_of_lone_token_ = true;
    }
  }
  const Setting token{kTokensField, int64_t{0}, "", {0, 1 << 30}};
  std::vector<Token> tokens;
  for (std::string list : record.Texts(kTokensField)) {
    std::ranges::replace_if(list, [](char c) { return c == '[' || c == ']' || c == ','; }, ' ');
    for (const std::string_view word : Words(list)) {
      const Value id = At(record.place, [&] { return ParseValue(token, word); });
      tokens.push_back(static_cast<Token>(std::get<int64_t>(id)));
    }
  }
  if (tokens.empty()) return std::nullopt;
  return tokens;
}

Prompt PromptReader::Read(const Record& record) {
  ++count_;
  if (!first_with_fields_ || first_with_fields_->syntax == Record::kBareText) {
    first_with_fields_ = record;
  }

  const std::string text_field = TextField(record);
  std::optional<std::string> text;
  if (!text_field.empty()) text = record.Text(text_field);
  if (record.syntax == Record::kTable && text == "") text.reset();
  Prompt prompt{.id = "", .text = text.value_or(""), .tokens = Tokens(record, text.has_value())};
  if (!prompt.tokens && !text) {
    RefuseIfChat(record);
    Refuse(
        "{}: the prompt is missing; remove the record, or write <|endoftext|> to start from "
        "nothing",
        record.place);
  }

  std::string id_field = fields_.id;
  if (id_field.empty()) id_field = record.Has("id") ? "id" : "prompt_id";
  prompt.id = record.Label(id_field);
  if (prompt.id.empty() && !fields_.id.empty()) {
    if (!record.Has(id_field)) record.RefuseMissing(id_field, "id_field");
    Refuse("{}: '{}', which id_field names, is empty; give the record an id", record.place,
           id_field);
  }
  if (prompt.id.empty()) prompt.id = std::to_string(count_);

  const std::string reference_field = fields_.reference.empty() ? "reference" : fields_.reference;
  prompt.references = record.References(reference_field);
  saw_reference_field_ = saw_reference_field_ || record.Has(reference_field);

  Strings used{id_field, text_field, reference_field};
  const bool keeps_count = !prompt.tokens && HasTokenCount(record);
  if (!keeps_count) used.emplace_back(kTokensField);
  prompt.other_fields = OtherFields(record, used, prompt.references);
  return prompt;
}

void PromptReader::Finish() const {
  if (!first_with_fields_) return;
  const Record& record = *first_with_fields_;
  if (!fields_.prompt.empty() && !saw_prompt_field_ && record.syntax != Record::kBareText) {
    record.RefuseMissing(fields_.prompt, "prompt_field");
  }
  if (!fields_.reference.empty() && !saw_reference_field_) {
    record.RefuseMissing(fields_.reference, "reference_field");
  }
}

}  // namespace decodelab
