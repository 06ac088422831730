#include "decodelab/base/values.h"

#include <fmt/ranges.h>

#include <algorithm>
#include <charconv>
#include <cmath>

#include "decodelab/base/errors.h"
#include "decodelab/base/strings.h"

namespace decodelab {
namespace {

// Empty unless all of `text` is a number of type T.
template <class T>
std::optional<T> ParseEntirely(std::string_view text) {
  text = Trim(text);
  if (text.starts_with('+')) text.remove_prefix(1);
  T number{};
  const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), number);
  if (error != std::errc() || end != text.data() + text.size()) return std::nullopt;
  return number;
}

bool InRange(const Range& range, double x) {
  const bool above_min = range.open_min ? x > range.min : x >= range.min;
  const bool below_max = range.open_max ? x < range.max : x <= range.max;
  return std::isfinite(x) && above_min && below_max;
}

[[noreturn]] void RefuseValue(const Setting& setting, std::string_view shown) {
  Refuse("{} must be {}, not '{}'", setting.name, DescribeRange(setting), shown);
}

}  // namespace

std::string QuoteText(const std::string& text) {
  std::string escaped;
  for (const char c : text) {
    if (c == '"' || c == '\\') escaped += '\\';
    escaped += c;
  }
  return '"' + Printable(escaped) + '"';
}

std::optional<double> ParseNumber(std::string_view text) {
  const std::optional<double> number = ParseEntirely<double>(text);
  return number && std::isfinite(*number) ? number : std::nullopt;
}

std::optional<bool> ParseBoolean(std::string_view text) {
  const std::string word = Lowercase(text);
  if (word == "true" || word == "yes" || word == "on") return true;
  if (word == "false" || word == "no" || word == "off") return false;
  return std::nullopt;
}

Value ParseValue(const Setting& setting, std::string_view text) {
  if (std::holds_alternative<std::string>(setting.fallback)) {
    return CheckValue(setting, std::string(text));
  }
  if (std::holds_alternative<Strings>(setting.fallback)) {
    return CheckValue(setting, Strings{std::string(text)});
  }
  if (std::holds_alternative<bool>(setting.fallback)) {
    if (const std::optional<bool> flag = ParseBoolean(text)) return *flag;
    RefuseValue(setting, text);
  }
  if (const auto whole = ParseEntirely<int64_t>(text)) return CheckValue(setting, *whole);
  if (const auto number = ParseNumber(text)) return CheckValue(setting, *number);
  std::string dotted(text);
  std::ranges::replace(dotted, ',', '.');
  if (ParseNumber(dotted)) {
    Refuse(
        "{}: '{}' has a decimal comma or a thousands separator; write {} for a fraction, or [{}] "
        "for a sweep",
        setting.name, text, dotted, fmt::join(Split(text, ','), ", "));
  }
  RefuseValue(setting, text);
}

Value CheckValue(const Setting& setting, Value value) {
  const auto* whole = std::get_if<int64_t>(&value);
  const auto* real = std::get_if<double>(&value);
  if (whole != nullptr || real != nullptr) {
    const double number = whole != nullptr ? static_cast<double>(*whole) : *real;
    if (!InRange(setting.range, number)) RefuseValue(setting, ShowValue(value));
    if (std::holds_alternative<double>(setting.fallback)) {
      return number + 0.0;  // Adding zero turns -0 into 0.
    }
    if (real != nullptr && number == std::trunc(number) && std::abs(number) <= 0x1p53) {
      value = static_cast<int64_t>(number);
    }
  }
  if (value.index() != setting.fallback.index()) RefuseValue(setting, ShowValue(value));
  if (const auto* text = std::get_if<std::string>(&value)) {
    if (!setting.choices.empty() && std::ranges::count(setting.choices, *text) == 0) {
      Refuse("unknown {} '{}'; {}", setting.name, *text, Suggest(*text, setting.choices));
    }
  }
  if (const auto* list = std::get_if<Strings>(&value)) {
    if (std::ranges::count(*list, "") > 0) Refuse("{} cannot hold an empty string", setting.name);
  }
  return value;
}

std::string ShowValue(const Value& value) {
  return std::visit(
      []<class T>(const T& item) {
        if constexpr (std::is_same_v<T, Strings>) {
          Strings quoted;
          for (const std::string& text : item) quoted.push_back(QuoteText(text));
          return fmt::format("[{}]", fmt::join(quoted, ","));
        } else {
          return fmt::format("{}", item);
        }
      },
      value);
}

std::string DescribeRange(const Setting& setting) {
  if (!setting.choices.empty()) return fmt::format("one of {}", fmt::join(setting.choices, ", "));
  if (std::holds_alternative<bool>(setting.fallback)) return "true or false";
  if (std::holds_alternative<std::string>(setting.fallback)) return "text";
  if (std::holds_alternative<Strings>(setting.fallback)) return "a list of text";
  std::string kind = std::holds_alternative<double>(setting.fallback) ? "a number" : "an integer";
  const Range& range = setting.range;
  if (std::isinf(range.min) && std::isinf(range.max)) return kind;
  if (std::isinf(range.max)) {
    return fmt::format("{} {} {}", kind, range.open_min ? ">" : ">=", range.min);
  }
  return fmt::format("{} in {}{}, {}{}", kind, range.open_min ? '(' : '[', range.min, range.max,
                     range.open_max ? ')' : ']');
}

}  // namespace decodelab
