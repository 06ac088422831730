// The values of `answer_type`, and the one that a set of references calls for.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>

namespace decodelab {

enum class AnswerType : uint8_t { kText, kNumber, kChoice, kMath, kExact };

// An unresolved `auto` gives text, which is also the type where there are no references.
AnswerType ParseAnswerType(std::string_view name);
std::string NameOf(AnswerType type);

// What `answer_type: auto` stands for, once it has seen every reference of an experiment.
class AnswerTypeChooser {
 public:
  // A blank reference says nothing.
  void Add(std::string_view reference);
  [[nodiscard]] AnswerType type() const;

 private:
  bool has_any_ = false;
  bool all_are_numbers_ = true;
  bool all_are_letters_ = true;
  bool any_is_expression_ = false;
};

// How one reference is read under `math`, where some may be words or the letter of a choice.
AnswerType TypeAmongMathematics(std::string_view reference);

}  // namespace decodelab
