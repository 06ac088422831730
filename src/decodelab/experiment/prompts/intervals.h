// In a table, the reference [0, 1] is a list of two answers, or an interval. It is the interval
// where the file's other references are mathematics.
#pragma once

#include <map>
#include <string>
#include <string_view>

#include "decodelab/experiment/prompts/record.h"

namespace decodelab {

class IntervalReferences {
 public:
  // `field` holds the references of the prompt with this number.
  void Add(const Record& record, std::string_view field, size_t prompt);
  // By prompt, the text that is to be its one reference in place of a list.
  [[nodiscard]] std::map<size_t, std::string> Finish() const;

 private:
  std::map<size_t, std::string> in_brackets_;
  bool has_mathematics_ = false;
};

}  // namespace decodelab
