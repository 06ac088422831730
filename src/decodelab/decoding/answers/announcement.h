// The answer that a text marks as such: in a box, or after words such as "the answer is".
#pragma once

#include <optional>
#include <string>
#include <string_view>

#include "decodelab/decoding/answers/answer_form.h"

namespace decodelab {

// What the last whole \boxed{…} or <answer>…</answer> holds, if that is not blank. Boxes that
// stand side by side are joined by commas.
std::optional<std::string> LastBox(std::string_view text);

// The boxed answer, or else the last that is announced. If the text `is_cut`, an answer counts
// only if it ended before the cut.
std::optional<std::string> AnnouncedAnswer(std::string_view text, const AnswerForm& form,
                                           bool is_cut);

}  // namespace decodelab
