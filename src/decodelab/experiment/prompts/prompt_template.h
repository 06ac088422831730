// The value of `template`: text in which {name} stands for a field of a record.
#pragma once

#include <string>
#include <string_view>

#include "decodelab/experiment/prompts/prompts.h"

namespace decodelab {

class PromptTemplate {
 public:
  // {{ and }} are braces. A brace that opens and names no field is refused.
  explicit PromptTemplate(std::string_view text);

  // In order of appearance, with repeats.
  [[nodiscard]] const Strings& fields() const { return fields_; }

  // The fields are those of the prompt's saved record, where PromptReader has put them.
  [[nodiscard]] std::string Fill(const Prompt& prompt) const;

 private:
  Strings literals_;  // The text before each field, and after the last.
  Strings fields_;
};

}  // namespace decodelab
