#include "decodelab/experiment/prompts/prompt_reader.h"

#include <fmt/ranges.h>

#include <algorithm>

#include "decodelab/base/strings.h"
#include "decodelab/base/system/log.h"
#include "decodelab/base/values.h"
#include "decodelab/experiment/prompts/messages.h"
#include "decodelab/experiment/prompts/prompt_template.h"

namespace decodelab {
namespace {

constexpr const char* kTokensField = "prompt_tokens";

// In the log of an API, prompt_tokens is a count and not a list of tokens.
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

// The record without the fields in `used`, in a form that reads back as the same prompt.
Json OtherFields(const Record& record, const Strings& used, const Strings& references) {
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
  return other;
}

// An empty cell of a table is a missing value.
bool HasValue(const Record& record, const std::string& name) {
  const Json* value = record.Find(name);
  if (value == nullptr || value->is_null()) return false;
  return record.syntax != Record::kTable || *value != Json("");
}

// In a template, these three names stand for the parts of the prompt, wherever they were read from.
// The result is the value of the key that names the part's column, or null for any other name.
const std::string* ColumnOfPart(const std::string& name, const FieldNames& fields) {
  const std::string part = Lowercase(name);
  if (part == "prompt") return &fields.prompt;
  if (part == "id") return &fields.id;
  if (part == "reference") return &fields.reference;
  return nullptr;
}

}  // namespace

void RecordNeeds::Add(const std::string& prompt_template) {
  if (prompt_template.empty()) own_prompt = true;
  const PromptTemplate parsed(prompt_template);
  template_fields.insert(parsed.fields().begin(), parsed.fields().end());
}

void RecordNeeds::AddExpectedFields(Strings& expected) const {
  expected.insert(expected.end(), template_fields.begin(), template_fields.end());
  expected.insert(expected.end(), constraint_fields.begin(), constraint_fields.end());
}

PromptReader::PromptReader(FieldNames fields, RecordNeeds needs)
    : fields_(std::move(fields)), needs_(std::move(needs)), column_(fields_.prompt) {
  const auto is_prompt = [](const std::string& name) { return Lowercase(name) == "prompt"; };
  needs_prompt_ = needs_.own_prompt || !fields_.prompt.empty() ||
                  std::ranges::any_of(needs_.template_fields, is_prompt);
}

std::string PromptReader::ChooseColumn(const Record& record) {
  std::string column = UsualColumn(record);
  if (column.empty()) {
    if (HasTokenCount(record)) return "";
    // In YAML, a lone field is more likely a sentence with a colon in it.
    const bool yaml = record.syntax == Record::kYaml;
    const Strings candidates = CandidateColumns(record, fields_);
    if (candidates.empty() && record.Has(kTokensField)) return "";
    if (candidates.size() != 1 || yaml) {
      const char* hint = record.syntax == Record::kTable ? kNoHeaderHint : "";
      if (yaml) hint = ". Text with a colon needs quotes in YAML";
      Refuse(
          "{}: cannot tell which of {:.400} holds the prompt; call it `prompt`, or set "
          "prompt_field or template{}",
          record.place, fmt::format("{}", record.Keys()), hint);
    }
    column = candidates[0];
    const Json& value = record.fields.at(column);
    if (value.is_number() || (value.is_string() && ParseNumber(value.get<std::string>()))) {
      Warn(fmt::format("{}: there is no column `prompt`, so the numbers in '{}' are the prompts",
                       record.place, column));
    }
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

std::string PromptReader::MessagesField(const Record& record) {
  if (record.syntax == Record::kBareText || HasTokenList(record)) return "";
  const bool named = !fields_.prompt.empty();
  const bool has_column = !column_.empty() && record.Has(column_);
  if (named && !has_column) return "";
  saw_prompt_field_ = saw_prompt_field_ || has_column;

  const std::string column = has_column ? column_ : UsualColumn(record);
  if (!column.empty() && HasValue(record, column)) {
    return HoldsConversation(record, column) ? column : "";
  }
  const Json* messages = record.Find("messages");
  const bool is_list = messages != nullptr && (messages->is_array() || IsListAsText(*messages));
  return is_list ? "messages" : "";
}

// Templates and constraints are filled from the saved record, so that a saved experiment gives the
// same prompts. Saving loses the columns that became the prompt, the id or the reference, and the
// spelling of a number such as 1.50. This puts back those of them that are in `names`.
void PromptReader::KeepFields(const Record& record, const std::set<std::string>& names,
                              std::string_view reader, Prompt& prompt) const {
  if (names.empty()) return;
  Json other = ParseOwnJson(prompt.other_fields);
  Record saved{ParseOwnJson(prompt.ToJsonLine()), record.place};
  for (const std::string& name : names) {
    if (const std::string* column = ColumnOfPart(name, fields_)) {
      if (!column->empty() && record.Has(name) && record.Find(name) != record.Find(*column)) {
        Refuse(
            "{0}: the {4}'s {{{1}}} could be the column '{1}', or '{2}', which {3}_field "
            "names; write {{{2}}}, or rename the other",
            record.place, name, *column, Lowercase(name), reader);
      }
      if (prompt.form == Prompt::kMessages && column == &fields_.prompt) {
        Refuse(
            "{0}: this record is a conversation, and has no text for the {1}'s {{prompt}}; "
            "remove `{1}`, or give the record a text as its prompt",
            record.place, reader);
      }
      // A missing part is refused now, while the record's line is known.
      static_cast<void>(saved.RequiredText(name, reader));
      continue;
    }
    const std::string text = record.RequiredText(name, reader);
    if (saved.Text(name) == text) continue;
    const std::string key = saved.KeyOf(name).empty() ? name : saved.KeyOf(name);
    saved.fields[key] = text;
    other[key] = text;
  }
  prompt.other_fields = DumpJson(other);
}

// A prompt may well quote a conversation, so such a cell stays text.
void PromptReader::WarnIfConversationIsText(const Record& record, const std::string& field) {
  if (warned_of_conversation_ || record.syntax != Record::kTable) return;
  if (!IsConversationAsText(*record.Find(field))) return;
  Warn(fmt::format(
      "{}: {} looks like a conversation, but is taken as text. To send it as one, call the column "
      "`messages` and set no prompt_field, or {}",
      record.place, field, kSaveAsJsonLines));
  warned_of_conversation_ = true;
}

std::string PromptReader::ReadText(const Record& record, Prompt& prompt) {
  if (std::string field = MessagesField(record); !field.empty()) {
    prompt.form = Prompt::kMessages;
    return field;
  }
  std::string field = TextField(record);
  const bool has_text = !field.empty() && HasValue(record, field);
  if (has_text && HoldsConversation(record, field) && !HasTokenList(record)) {
    prompt.form = Prompt::kMessages;
    return field;
  }
  if (has_text) {
    prompt.text = record.Text(field).value();
    WarnIfConversationIsText(record, field);
  }
  prompt.tokens = Tokens(record, has_text);
  if (!prompt.tokens && !has_text) {
    Refuse(
        "{}: the prompt is missing; remove the record, or give it \"prompt\": \"\" in JSON to "
        "start from nothing",
        record.place);
  }
  return field;
}

// For records whose prompt a template makes from other fields. A field `prompt` is kept all the
// same, for the results.
std::string PromptReader::ReadTextIfAny(const Record& record, Prompt& prompt) {
  prompt.tokens = Tokens(record, /*has_text=*/true);
  if (HasValue(record, "prompt") && !record.Find("prompt")->is_structured()) {
    prompt.text = record.Text("prompt").value();
    return "prompt";
  }
  if (!prompt.tokens) prompt.form = Prompt::kFields;
  return "";
}

std::string PromptReader::ReadId(const Record& record, Prompt& prompt) const {
  std::string field = fields_.id;
  if (field.empty()) field = record.Has("id") ? "id" : "prompt_id";
  prompt.id = record.Label(field);
  if (prompt.id.empty() && !fields_.id.empty()) {
    if (!record.Has(field)) record.RefuseMissing(field, "id_field");
    Refuse("{}: '{}', which id_field names, is empty; give the record an id", record.place, field);
  }
  if (prompt.id.empty()) prompt.id = std::to_string(count_);
  return field;
}

Prompt PromptReader::Read(const Record& record) {
  ++count_;
  if (!first_with_fields_ || first_with_fields_->syntax == Record::kBareText) {
    first_with_fields_ = record;
  }

  Prompt prompt;
  const std::string text_field =
      needs_prompt_ ? ReadText(record, prompt) : ReadTextIfAny(record, prompt);
  const std::string id_field = ReadId(record, prompt);

  const std::string reference_field = fields_.reference.empty() ? "reference" : fields_.reference;
  prompt.references = record.References(reference_field);
  saw_reference_field_ = saw_reference_field_ || record.Has(reference_field);

  Strings used{id_field, text_field, reference_field};
  const bool keeps_count = !prompt.tokens && HasTokenCount(record);
  if (!keeps_count) used.emplace_back(kTokensField);
  Json other = OtherFields(record, used, prompt.references);
  if (prompt.form == Prompt::kMessages) SaveConversation(record, text_field, other);
  prompt.other_fields = DumpJson(other);
  if (!prompt.tokens) KeepFields(record, needs_.template_fields, "template", prompt);
  KeepFields(record, needs_.constraint_fields, "constraint", prompt);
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
