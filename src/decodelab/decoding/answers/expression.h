// Telling mathematics from words.
#pragma once

#include <string_view>

namespace decodelab {

// Whether the text is a formula, such as "4a-2", "[0, 1]" or "\frac{1}{2}". A plain number is not,
// and nor are "B-52" and "1914-1918".
bool IsExpression(std::string_view text);

}  // namespace decodelab
