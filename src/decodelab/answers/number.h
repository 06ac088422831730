// Finding numbers in text.
#pragma once

#include <optional>
#include <string>
#include <string_view>

namespace decodelab {

// The first or the last number in `text`, which is valid UTF-8. It is given in plain decimals, with
// no needless zero, so two numbers have the same value only if they have the same spelling.
std::optional<std::string> FindNumber(std::string_view text, bool last);

}  // namespace decodelab
