#include "decodelab/decoding/answers/answer_type.h"

#include <algorithm>
#include <array>

#include "decodelab/base/strings.h"
#include "decodelab/decoding/answers/announcement.h"
#include "decodelab/decoding/answers/expression.h"
#include "decodelab/decoding/answers/lines.h"

namespace decodelab {
namespace {

constexpr std::array<std::string_view, 5> kNamesOfTypes{"text", "number", "choice", "math",
                                                        "exact"};

// The part of a reference that is its answer, as it is written.
std::string AnswerAsWritten(std::string_view reference) {
  return AnnouncedAnswer(reference, ExactForm(), /*is_cut=*/false)
      .value_or(std::string(Trim(reference)));
}

// A root or a multiple of π has many spellings, which only `math` knows to be equal.
bool IsPlainNumber(std::string_view answer) {
  const std::optional<std::string> value = NumberForm().Alone(answer);
  return value && value->find_first_not_of("-0123456789./:") == std::string::npos;
}

}  // namespace

AnswerType ParseAnswerType(std::string_view name) {
  const auto* const found = std::ranges::find(kNamesOfTypes, name);
  if (found == kNamesOfTypes.end()) return AnswerType::kText;
  return static_cast<AnswerType>(found - kNamesOfTypes.begin());
}

std::string NameOf(AnswerType type) {
  return std::string(kNamesOfTypes.at(static_cast<size_t>(type)));
}

void AnswerTypeChooser::Add(std::string_view reference) {
  const std::string answer = AnswerAsWritten(reference);
  if (Words(answer).empty()) return;
  has_any_ = true;
  all_are_numbers_ = all_are_numbers_ && IsPlainNumber(answer);
  all_are_letters_ = all_are_letters_ && ChoiceForm().Alone(answer);
  any_is_expression_ = any_is_expression_ || IsExpression(answer);
}

AnswerType AnswerTypeChooser::type() const {
  if (!has_any_) return AnswerType::kText;
  if (all_are_numbers_) return AnswerType::kNumber;
  if (all_are_letters_) return AnswerType::kChoice;
  return any_is_expression_ ? AnswerType::kMath : AnswerType::kText;
}

AnswerType TypeAmongMathematics(std::string_view reference) {
  static const Pattern kCapital(R"([A-J])", "answer_type");
  static const Pattern kOnlyText(R"(^\$?\\text[a-z]{0,4}\{[^{}]*\p{L}[^{}]*+\}\$?\z)",
                                 "answer_type");
  static const Pattern kWord(R"(\p{L}{2})", "answer_type");
  const std::string answer = AnswerAsWritten(reference);
  if (ChoiceForm().Alone(answer) && kCapital.FoundIn(answer)) return AnswerType::kChoice;
  if (NumberForm().Alone(answer)) return AnswerType::kMath;
  const bool is_words =
      kOnlyText.FoundIn(answer) || (kWord.FoundIn(answer) && !IsExpression(answer));
  return is_words ? AnswerType::kText : AnswerType::kMath;
}

}  // namespace decodelab
