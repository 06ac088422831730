#include "decodelab/decoding/answers/number_value.h"

#include <fmt/ranges.h>
#include <utf8proc.h>

#include <algorithm>
#include <array>
#include <map>
#include <numeric>
#include <optional>
#include <vector>

#include "decodelab/base/strings.h"
#include "decodelab/decoding/answers/lines.h"

namespace decodelab {
namespace {

// Every repeat that can fail has a bound, so that a search stays linear in the text.
constexpr std::string_view kDecimalPattern = R"(
    (?: [1-9]\d{0,2} (?: (?: ,\\! | \{,\} | [,'’] ) \d{3} (?!\d) )++ (?: \.\d++ )?       # 1,234.5
      | [1-9]\d{0,2} (?: (?: \\, | \h ) \d{3} (?! \d | -\p{L} ) )++ (?: [.,]\d++ )?      # 1 234,5
      | [1-9]\d? (?: ,\d\d (?=,) ){1,6} ,\d{3} (?!\d) (?: \.\d++ )?                      # 1,00,000
      | [1-9]\d{0,2} \.\d{3} (?: (?: \.\d{3} (?!\d) )++ (?: ,\d++ )? | ,\d++ (?!\.\d) )  # 1.234,5
      | (?<! \d, ) \d++ (?: , | \{,\} ) \d++ (?! [,.]\d )                                # 7,5
      | \d++ (?: \.\d++ )?
      | (?<! [\p{L}\p{N}.] ) \.\d++ )
    (?: [eE] [-+]? \d{1,3} (?! [\p{L}\p{N}] ) )?
)";

// A dash is a sign only where it cannot be a hyphen or a subtraction, as in "B-12" and "10-5".
constexpr std::string_view kWholeNumberPattern = R"(
    (?: (?<! [\p{L&}\p{N})\]%-] ) [-−–] (?: \\?\p{Sc} )? | \b negative \h )?
    (?: \d{1,6} \h \d{1,4} / \d{1,4} (?!\d) | DECIMAL | SYMBOL )
    (?: (?: \h? / \h? | : ) DECIMAL
      | (?: \h? / )? \h? SYMBOL
      | (?: \h? (?: [×x*·] | \\times | \\cdot ) \h? 10 )? \^ (?: \{ -?\d++ \} | -?\d++ )
      | \h (?: thousand | million | billion | trillion ) \b | k \b | [万亿] )*+
)";
constexpr std::string_view kSymbolPattern = R"(
    (?: \\[dt]?frac (?: \d\d | (?: \h? \{ (?: [^{}] | \{ [^{}]{0,40}+ \} ){1,80}+ \} ){2} )
      | \\sqrt (?: \[\d\] )? (?: \{ [^{}]{1,80}+ \} | \d ) | √ \d++ | \\pi \b | π )
)";

// A fraction or a power is worked out only from so few digits that nothing overflows.
constexpr size_t kMostDigitsInRatio = 6;
constexpr int64_t kLargestPower = 1'000'000'000'000'000;

// Digits stay text, since a double would make long integers equal that are not.
struct Decimal {
  std::string digits;
  int64_t point;  // How many of them come before the decimal point. It may lie outside them.
};

std::string SpellDecimal(Decimal decimal) {
  auto& [digits, point] = decimal;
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

bool IsAsciiDigit(char c) { return c >= '0' && c <= '9'; }

// `written` matches kDecimalPattern.
Decimal ReadDecimal(std::string_view written) {
  // A last comma is a decimal comma, unless it can set thousands apart.
  static const Pattern kDecimalMark(R"((?x)
      ^ [^.]*+ \K \. (?= \d++ \z )
    | ^ (?: 0 | \d{4,}+ | \d++ (?: (?: \. | \h | \\, ) \d++ )++ ) \{? \K , (?= \}? \d++ \z )
    | , (?= \}? (?: \d{1,2} | \d{4,} ) \z ))",
                                    "answer_type");
  const size_t exponent = std::min(written.find_first_of("eE"), written.size());
  const std::string_view mantissa = written.substr(0, exponent);
  const std::optional<Pattern::Match> mark = kDecimalMark.Find(mantissa);
  Decimal decimal{"", 0};
  std::ranges::copy_if(mantissa, std::back_inserter(decimal.digits), IsAsciiDigit);
  decimal.point =
      std::ranges::count_if(mantissa.substr(0, mark ? mark->begin : exponent), IsAsciiDigit);
  if (exponent < written.size()) {
    decimal.point += std::stoi(std::string(written.substr(exponent + 1)));
  }
  return decimal;
}

struct Ratio {
  int64_t top;
  int64_t bottom;
};

std::optional<Ratio> SmallRatio(const Decimal& decimal) {
  std::string digits = SpellDecimal(decimal);
  const size_t point = digits.find('.');
  const size_t places = point == std::string::npos ? 0 : digits.size() - point - 1;
  std::erase(digits, '.');
  if (digits.size() > kMostDigitsInRatio) return std::nullopt;
  return Ratio{std::stoll(digits), std::stoll('1' + std::string(places, '0'))};
}

std::string SpellRatio(Ratio ratio) {
  const int64_t common = std::gcd(ratio.top, ratio.bottom);
  const int64_t top = ratio.top / common;
  const int64_t bottom = ratio.bottom / common;
  int64_t other_factors = bottom;
  while (other_factors % 2 == 0) other_factors /= 2;
  while (other_factors % 5 == 0) other_factors /= 5;
  if (other_factors != 1) return fmt::format("{}/{}", top, bottom);

  std::string text = std::to_string(top / bottom);
  if (top % bottom != 0) text += '.';
  for (int64_t rest = top % bottom; rest != 0; rest = rest * 10 % bottom) {
    text += std::to_string(rest * 10 / bottom);
  }
  return text;
}

std::optional<std::string> SpellPower(Ratio base, int64_t exponent, bool is_negative) {
  if (base.top == 0 || exponent > 64) return std::nullopt;
  Ratio power{1, 1};
  for (int64_t i = 0; i < exponent; ++i) {
    if (power.top > kLargestPower / base.top || power.bottom > kLargestPower / base.bottom) {
      return std::nullopt;
    }
    power = {power.top * base.top, power.bottom * base.bottom};
  }
  return SpellRatio(is_negative ? Ratio{power.bottom, power.top} : power);
}

// A number taken apart: "3 1/4" has the shape "##/#", and the decimals 3, 1 and 4.
struct NumberParts {
  std::string shape;
  std::vector<Decimal> decimals;
};

NumberParts SplitNumber(std::string_view number) {
  static const Pattern kDecimal("(?x)" + std::string(kDecimalPattern), "answer_type");
  static const Pattern kBareFraction(R"(frac\d\K(?=\d))", "answer_type");
  std::string text(number);
  if (const auto between = kBareFraction.Find(text)) text.insert(between->begin, "}{");

  NumberParts parts;
  size_t from = 0;
  while (const std::optional<Pattern::Match> decimal = kDecimal.Find(text, from)) {
    parts.shape += text.substr(from, decimal->begin - from) + '#';
    parts.decimals.push_back(ReadDecimal(Matched(text, *decimal)));
    from = decimal->end;
  }
  parts.shape += text.substr(from);
  parts.shape = fmt::format("{}", fmt::join(Words(parts.shape), ""));
  std::erase_if(parts.shape, [](char c) { return c == '{' || c == '}'; });
  for (const char* fraction : {"\\frac##", "\\dfrac##", "\\tfrac##"}) {
    parts.shape = ReplaceAll(parts.shape, fraction, "#/#");
  }
  for (const char* times : {"\\times", "\\cdot", "×", "·", "x"}) {
    parts.shape = ReplaceAll(parts.shape, times, "*");
  }
  return parts;
}

// Of a shape that only moves the decimal point of its first number.
std::optional<std::string> ValueOfScaled(const NumberParts& parts) {
  static const std::map<std::string_view, int> kZeros{
      {"#", 0},         {"#k", 3},       {"#万", 4},      {"#亿", 8},
      {"#thousand", 3}, {"#million", 6}, {"#billion", 9}, {"#trillion", 12}};
  const auto& [shape, decimals] = parts;
  int64_t zeros = 0;
  if (kZeros.contains(shape)) {
    zeros = kZeros.at(shape);
  } else if ((shape == "#*#^#" || shape == "#*#^-#") && decimals[2].digits.size() <= 3) {
    zeros = std::stoi(decimals[2].digits) * (shape.ends_with("-#") ? -1 : 1);
  } else {
    return std::nullopt;
  }
  return SpellDecimal({decimals[0].digits, decimals[0].point + zeros});
}

std::optional<std::string> ValueOfFractionOrPower(const NumberParts& parts) {
  std::vector<Ratio> ratios;
  for (const Decimal& decimal : parts.decimals) {
    const std::optional<Ratio> ratio = SmallRatio(decimal);
    if (!ratio) return std::nullopt;
    ratios.push_back(*ratio);
  }
  if (parts.shape == "#^#" || parts.shape == "#^-#") {
    return SpellPower(ratios[0], ratios[1].top, parts.shape == "#^-#");
  }
  if (parts.shape == "#/#") {
    ratios.insert(ratios.begin(), {0, 1});
  } else if (parts.shape != "##/#" || ratios[0].bottom != 1) {
    return std::nullopt;
  }
  const Ratio fraction{ratios[1].top * ratios[2].bottom, ratios[1].bottom * ratios[2].top};
  if (fraction.bottom == 0) return std::nullopt;
  return SpellRatio({ratios[0].top * fraction.bottom + fraction.top, fraction.bottom});
}

// Unicode keeps the ten digits of each script together, from 0 up.
char DigitOfScript(utf8proc_int32_t code) {
  utf8proc_int32_t first = code;
  while (utf8proc_category(first - 1) == UTF8PROC_CATEGORY_ND) --first;
  return static_cast<char>('0' + (code - first) % 10);
}

// Such as "1/2" for "½", and "2" for "²".
std::string CompatibleSpelling(utf8proc_int32_t code) {
  std::array<utf8proc_int32_t, 8> parts{};
  const auto options = static_cast<utf8proc_option_t>(UTF8PROC_DECOMPOSE | UTF8PROC_COMPAT);
  const utf8proc_ssize_t count =
      utf8proc_decompose_char(code, parts.data(), parts.size(), options, nullptr);
  std::string text;
  for (utf8proc_ssize_t i = 0; i < count; ++i) AppendCodePoint(parts.at(i), text);
  return ReplaceAll(ReplaceAll(text, "⁄", "/"), "−", "-");
}

}  // namespace

const std::string& NumberPattern() {
  static const std::string kPattern = ReplaceAll(
      ReplaceAll(kWholeNumberPattern, "DECIMAL", kDecimalPattern), "SYMBOL", kSymbolPattern);
  return kPattern;
}

std::string WithPlainDigits(std::string_view text) {
  static const Pattern kOther(R"([^\x00-\x7f](?<=[\d¼-¾⅐-⅞．])|⁻?[⁰¹²³⁴-⁹]++)", "answer_type");
  if (IsAscii(text)) return std::string(text);
  std::string plain;
  size_t from = 0;
  while (const std::optional<Pattern::Match> other = kOther.Find(text, from)) {
    plain += text.substr(from, other->begin - from);
    from = other->end;
    std::string spelled;
    for (std::string_view rest = Matched(text, *other); !rest.empty();) {
      const auto code = static_cast<utf8proc_int32_t>(PopCodePoint(rest));
      if (utf8proc_category(code) == UTF8PROC_CATEGORY_ND) {
        spelled += DigitOfScript(code);
      } else {
        if (utf8proc_get_property(code)->decomp_type == UTF8PROC_DECOMP_TYPE_SUPER &&
            spelled.empty()) {
          spelled = "^";
        }
        spelled += CompatibleSpelling(code);
      }
    }
    const bool is_fraction = spelled.find('/') != std::string::npos;
    if (is_fraction && !plain.empty() && IsAsciiDigit(plain.back())) plain += ' ';
    plain += spelled;
  }
  return plain += text.substr(from);
}

std::string ValueOfNumber(std::string_view number) {
  if (std::ranges::all_of(number, IsAsciiDigit)) {
    return SpellDecimal({std::string(number), std::ssize(number)});
  }
  static const Pattern kSign(R"(^(?:[-−–](?:\\?\p{Sc})?|negative\h))", "answer_type");
  const std::string_view size = After(kSign, number);
  const NumberParts parts = SplitNumber(size);
  std::optional<std::string> value = ValueOfScaled(parts);
  if (!value) value = ValueOfFractionOrPower(parts);
  if (!value) value = fmt::format("{}", fmt::join(Words(size), ""));
  const bool is_negative = size.size() < number.size() && *value != "0";
  return is_negative ? '-' + *value : *value;
}

}  // namespace decodelab
