// Turns the records of one file or list into prompts.
#pragma once

#include <optional>
#include <string>

#include "decodelab/prompts/field_names.h"
#include "decodelab/prompts/prompts.h"
#include "decodelab/prompts/record.h"

namespace decodelab {

// All records take their text from one column: the one that prompt_field names, or else the one
// that the first record suggests.
class PromptReader {
 public:
  explicit PromptReader(FieldNames fields) : fields_(std::move(fields)), column_(fields_.prompt) {}

  Prompt Read(const Record& record);
  // Call it after the last record. It refuses a field that was named and that no record had.
  void Finish() const;

  [[nodiscard]] size_t count() const { return count_; }

 private:
  // The name of the record's field that holds its text, or "" if it has only tokens.
  std::string TextField(const Record& record);
  std::string ChooseColumn(const Record& record);
  std::optional<std::vector<Token>> Tokens(const Record& record, bool has_text);

  FieldNames fields_;
  std::string column_;        // Empty until it is chosen.
  std::string column_place_;  // Of the record that chose it.
  size_t count_ = 0;
  std::optional<Record> first_with_fields_;  // Or the last bare text, while there is no other.
  bool saw_prompt_field_ = false;
  bool saw_reference_field_ = false;
  bool warned_of_bare_text_ = false;
  bool warned_of_lone_token_ = false;
};

}  // namespace decodelab
