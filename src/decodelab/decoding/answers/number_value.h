// The ways in which a number is written, and the one spelling of its value.
#pragma once

#include <string>
#include <string_view>

namespace decodelab {

// A pattern, in free spacing, for one whole number: its sign and digits, and whatever else belongs
// to it, as in "3 1/4", "5^2", "5\sqrt{3}" and "4:30". It needs text from WithPlainDigits.
const std::string& NumberPattern();

// Turns the digits of any script into ASCII ones, "½" into " 1/2", and "²" into "^2".
std::string WithPlainDigits(std::string_view text);

// `number` is a match of NumberPattern. The result is in plain decimals with no needless zero, or
// else a fraction in its lowest terms. What is neither, such as a root, only loses its spaces.
std::string ValueOfNumber(std::string_view number);

}  // namespace decodelab
