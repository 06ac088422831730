#include "decodelab/answers/number.h"

#include <algorithm>

#include "decodelab/api/pattern.h"

namespace decodelab {
namespace {

// A dash is a sign only where it cannot be a hyphen or a subtraction, as in "B-12" and "10-5".
// Thousands are set apart by a comma, by LaTeX's forms of it, or by a thin space.
constexpr const char* kNumberPattern = R"((?x)
    (?: (?<! [\p{L&}\p{N})\]%-] ) [-−–] (?: \\?\p{Sc} )? )?
    (?: (?: [1-9][0-9]{0,2} (?: (?: ,\\! | \{,\} | \\, | [,\x{2009}\x{202f}] ) [0-9]{3} (?![0-9]) )++
          | [0-9]++ )
        (?: \.[0-9]++ )?
      | (?<! [\p{L}\p{N}.] ) \.[0-9]++ )
    (?: [eE] [-+]? [0-9]{1,3} (?! [\p{L}\p{N}] ) )?
)";

// `digits` with a decimal point after the first `point` of them. It may lie outside them.
std::string PlainDecimal(std::string digits, int64_t point) {
  if (point < 1) {
    digits.insert(0, 1 - point, '0');
    point = 1;
  }
  if (point > std::ssize(digits)) digits.resize(point, '0');
  std::string whole = digits.substr(0, point);
  std::string fraction = digits.substr(point);
  whole.erase(0, std::min(whole.find_first_not_of('0'), whole.size() - 1));
  fraction.erase(fraction.find_last_not_of('0') + 1);
  return fraction.empty() ? whole : whole + '.' + fraction;
}

// Digits stay text throughout, since a double would make long integers equal that are not.
std::string Respell(std::string_view number) {
  const size_t start = number.find_first_of("0123456789.");
  const size_t end = std::min(number.find_first_of("eE"), number.size());
  std::string digits(number.substr(start, end - start));
  std::erase_if(digits, [](char c) { return c != '.' && (c < '0' || c > '9'); });
  auto point = static_cast<int64_t>(std::min(digits.find('.'), digits.size()));
  std::erase(digits, '.');
  if (end < number.size()) point += std::stoi(std::string(number.substr(end + 1)));

  const std::string size = PlainDecimal(digits, point);
  const bool negative = start > 0 && size != "0";
  return negative ? '-' + size : size;
}

}  // namespace

std::optional<std::string> FindNumber(std::string_view text, bool last) {
  static const Pattern kNumber(kNumberPattern, "answer_type");
  std::optional<Pattern::Match> found = kNumber.Find(text);
  if (!found) return std::nullopt;
  while (last) {
    const std::optional<Pattern::Match> next = kNumber.Find(text, found->end);
    if (!next) break;
    found = next;
  }
  return Respell(text.substr(found->begin, found->end - found->begin));
}

}  // namespace decodelab
