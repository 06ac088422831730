#include "decodelab/experiment/prompts/intervals.h"

#include <algorithm>

#include "decodelab/api/pattern.h"
#include "decodelab/base/strings.h"
#include "decodelab/decoding/answers/expression.h"

namespace decodelab {

void IntervalReferences::Add(const Record& record, std::string_view field, size_t prompt) {
  static const Pattern kListOfNumbers(R"(^\[-?[\d.]++(?:, -?[\d.]++)++\]\z)", "reference");
  if (record.syntax != Record::kTable) return;
  const std::string cell(Trim(record.Text(field).value_or("")));
  if (kListOfNumbers.FoundIn(cell)) {
    in_brackets_[prompt] = cell;
  } else if (!has_mathematics_) {
    has_mathematics_ = std::ranges::any_of(record.References(field), IsExpression);
  }
}

std::map<size_t, std::string> IntervalReferences::Finish() const {
  return has_mathematics_ ? in_brackets_ : std::map<size_t, std::string>();
}

}  // namespace decodelab
