// What an answer of one `answer_type` looks like, and how it is spelled once it has been found.
#pragma once

#include <optional>
#include <string>
#include <string_view>

namespace decodelab {

// Equal answers are equal strings, and none is empty. All text is valid UTF-8. Each method takes
// time in proportion to the text, and may be called from several threads.
class AnswerForm {
 public:
  struct Leading {
    std::string answer;
    // Whether what follows shows that the answer is over, so that a cut cannot have shortened it.
    bool has_ended;
  };

  virtual ~AnswerForm() = default;

  // The answer in a text that is meant to hold nothing else, such as a box.
  [[nodiscard]] virtual std::optional<std::string> Whole(std::string_view text) const = 0;
  // The same, but only if the line can be seen to hold nothing else.
  [[nodiscard]] virtual std::optional<std::string> Alone(std::string_view line) const = 0;
  // The answer that the text starts with, as it does after "the answer is".
  [[nodiscard]] virtual std::optional<Leading> AtStart(std::string_view text) const = 0;
  // The first or the last of the answers in running text.
  [[nodiscard]] virtual std::optional<std::string> Search(std::string_view text,
                                                          bool last) const = 0;

  // The answer that a reply puts before its explanation.
  [[nodiscard]] virtual std::optional<Leading> Opening(std::string_view /*reply*/) const {
    return std::nullopt;
  }
  // The answer of a reply that announces none.
  [[nodiscard]] virtual std::optional<std::string> Conclusion(std::string_view reply) const {
    return Search(reply, /*last=*/true);
  }
};

// They are in number.cc, choice.cc, expression.cc and words.cc.
const AnswerForm& NumberForm();
const AnswerForm& ChoiceForm();
const AnswerForm& ExpressionForm();
const AnswerForm& WordsForm();
const AnswerForm& ExactForm();

}  // namespace decodelab
