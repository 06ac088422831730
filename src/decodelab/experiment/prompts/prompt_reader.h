// Turns the records of one file or list into prompts.
#pragma once

#include <optional>
#include <set>
#include <string>

#include "decodelab/experiment/prompts/field_names.h"
#include "decodelab/experiment/prompts/prompts.h"
#include "decodelab/experiment/prompts/record.h"

namespace decodelab {

// What the cells that read a list of prompts take from each record.
struct RecordNeeds {
  bool own_prompt = false;  // Whether a cell has no template.
  std::set<std::string> template_fields{};
  std::set<std::string> constraint_fields{};

  // `prompt_template` is a cell's, or empty.
  void Add(const std::string& prompt_template);
  // Adds the fields, since a row that has one of them is a table's header.
  void AddExpectedFields(Strings& expected) const;
};

// All records take their text from one column: the one that prompt_field names, or else the one
// that the first record suggests.
class PromptReader {
 public:
  PromptReader(FieldNames fields, RecordNeeds needs);

  Prompt Read(const Record& record);
  // Call it after the last record. It refuses a field that was named and that no record had.
  void Finish() const;

  [[nodiscard]] size_t count() const { return count_; }

 private:
  // Each fills in the prompt's own part, and returns the name of the field that it came from.
  std::string ReadText(const Record& record, Prompt& prompt);
  std::string ReadTextIfAny(const Record& record, Prompt& prompt);
  std::string ReadId(const Record& record, Prompt& prompt) const;

  // The name of the record's field that holds a conversation, or "" if its prompt is something
  // else.
  std::string MessagesField(const Record& record);
  void WarnIfConversationIsText(const Record& record, const std::string& field);
  void KeepFields(const Record& record, const std::set<std::string>& names, std::string_view reader,
                  Prompt& prompt) const;
  // The name of the record's field that holds its text, or "" if it has only tokens.
  std::string TextField(const Record& record);
  std::string ChooseColumn(const Record& record);
  std::optional<std::vector<Token>> Tokens(const Record& record, bool has_text);

  FieldNames fields_;
  RecordNeeds needs_;
  bool needs_prompt_;         // Whether each record must have a prompt of its own.
  std::string column_;        // Empty until it is chosen.
  std::string column_place_;  // Where the record is that decided the column.
  size_t count_ = 0;
  // For messages: the first record that has fields, or a bare text if none has.
  std::optional<Record> first_with_fields_;
  bool saw_prompt_field_ = false;
  bool saw_reference_field_ = false;
  bool warned_of_bare_text_ = false;
  bool warned_of_lone_token_ = false;
  bool warned_of_conversation_ = false;
};

}  // namespace decodelab
