// Reading, checking and showing the values of settings.
#pragma once

#include <optional>
#include <string>
#include <string_view>

#include "decodelab/api/settings.h"

namespace decodelab {

// A finite decimal number, whatever the locale. "010" is ten.
std::optional<double> ParseNumber(std::string_view text);
// true, yes, on, or their opposites, in any case.
std::optional<bool> ParseBoolean(std::string_view text);

// `text` as the setting's type, checked. For a list, it is the only item.
Value ParseValue(const Setting& setting, std::string_view text);
// `value` as the setting's type, if it is of that type or a number that converts, and in range.
Value CheckValue(const Setting& setting, Value value);

// The shortest text that reads back as `value`; a list is written as JSON.
std::string ShowValue(const Value& value);
// In double quotes, with escapes that both JSON and YAML read.
std::string QuoteText(const std::string& text);
// Such as "a number in (0, 1]".
std::string DescribeRange(const Setting& setting);

}  // namespace decodelab
