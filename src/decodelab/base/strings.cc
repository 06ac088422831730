#include "decodelab/base/strings.h"

#include <utf8proc.h>

#include <algorithm>
#include <array>
#include <boost/algorithm/string/replace.hpp>
#include <boost/algorithm/string/split.hpp>
#include <boost/algorithm/string/trim.hpp>
#include <cctype>
#include <charconv>
#include <cmath>

#include "decodelab/base/errors.h"

namespace decodelab {
namespace {

struct CodePoint {
  utf8proc_int32_t value = 0;
  size_t length = 0;  // In bytes; 0 if they are not valid UTF-8.
};

CodePoint FirstCodePoint(std::string_view bytes) {
  CodePoint first;
  const auto* data = reinterpret_cast<const utf8proc_uint8_t*>(bytes.data());
  const utf8proc_ssize_t length = utf8proc_iterate(data, std::ssize(bytes), &first.value);
  first.length = std::max<utf8proc_ssize_t>(length, 0);
  return first;
}

// How many of the invalid bytes at the start of `bytes` one U+FFFD replaces: the longest run that
// further bytes could have completed, or else one. Unicode calls this the maximal subpart.
size_t InvalidLength(std::string_view bytes) {
  for (size_t length = std::min<size_t>(bytes.size(), 3); length > 1; --length) {
    const std::string completed = std::string(bytes.substr(0, length)) + "\x80\x80";
    if (FirstCodePoint(completed).length > length) return length;
  }
  return 1;
}

// Python's definition of white space.
bool IsSpace(char32_t code) {
  const utf8proc_property_t& property = *utf8proc_get_property(static_cast<utf8proc_int32_t>(code));
  return property.category == UTF8PROC_CATEGORY_ZS ||
         property.bidi_class == UTF8PROC_BIDI_CLASS_WS ||
         property.bidi_class == UTF8PROC_BIDI_CLASS_B ||
         property.bidi_class == UTF8PROC_BIDI_CLASS_S;
}

}  // namespace

size_t ValidUtf8Length(std::string_view bytes) {
  size_t valid = 0;
  while (valid < bytes.size()) {
    const bool ascii = static_cast<uint8_t>(bytes[valid]) < 0x80;
    const size_t length = ascii ? 1 : FirstCodePoint(bytes.substr(valid)).length;
    if (length == 0) break;
    valid += length;
  }
  return valid;
}

std::string RepairUtf8(std::string_view bytes) {
  std::string text;
  while (true) {
    const size_t valid = ValidUtf8Length(bytes);
    text += bytes.substr(0, valid);
    bytes.remove_prefix(valid);
    if (bytes.empty()) return text;
    text += "\uFFFD";
    bytes.remove_prefix(InvalidLength(bytes));
  }
}

char32_t PopCodePoint(std::string_view& text) {
  const CodePoint first = FirstCodePoint(text);
  if (first.length == 0) {
    text.remove_prefix(InvalidLength(text));
    return U'\uFFFD';
  }
  text.remove_prefix(first.length);
  return first.value;
}

void AppendCodePoint(char32_t code, std::string& text) {
  std::array<utf8proc_uint8_t, 4> bytes{};
  const auto length = utf8proc_encode_char(static_cast<utf8proc_int32_t>(code), bytes.data());
  text.append(reinterpret_cast<const char*>(bytes.data()), length);
}

size_t CountCharacters(std::string_view text) {
  size_t count = 0;
  for (; !text.empty(); ++count) PopCodePoint(text);
  return count;
}

std::string_view FirstCharacter(std::string_view bytes) {
  return bytes.substr(0, std::max<size_t>(FirstCodePoint(bytes).length, 1));
}

std::string_view LastCharacter(std::string_view bytes) {
  for (size_t length = std::min<size_t>(bytes.size(), 4); length > 1; --length) {
    const std::string_view end = bytes.substr(bytes.size() - length);
    if (FirstCodePoint(end).length == length) return end;
  }
  return bytes.substr(bytes.empty() ? 0 : bytes.size() - 1);
}

std::string ReplaceAll(std::string_view text, std::string_view literal, std::string_view content) {
  return boost::algorithm::replace_all_copy(std::string(text), literal, content);
}

std::string_view Trim(std::string_view text) {
  return boost::algorithm::trim_copy_if(
      text, [](char c) { return c == ' ' || c == '\t' || c == '\r' || c == '\n'; });
}

std::string Lowercase(std::string_view text) {
  std::string lower(text);
  for (char& c : lower) c = static_cast<char>(std::tolower(static_cast<unsigned char>(c)));
  return lower;
}

std::vector<std::string> Split(std::string_view text, char separator) {
  std::vector<std::string> parts;
  boost::algorithm::split(parts, text, [separator](char c) { return c == separator; });
  return parts;
}

std::vector<std::string_view> Words(std::string_view text) {
  std::vector<std::string_view> words;
  size_t start = 0;
  for (std::string_view rest = text; !rest.empty();) {
    const size_t at = text.size() - rest.size();
    if (!IsSpace(PopCodePoint(rest))) continue;
    if (at > start) words.push_back(text.substr(start, at - start));
    start = text.size() - rest.size();
  }
  if (start < text.size()) words.push_back(text.substr(start));
  return words;
}

std::string Printable(std::string_view text, bool keep_newlines) {
  const std::string valid = RepairUtf8(text);
  std::string shown;
  for (std::string_view rest = valid; !rest.empty();) {
    const std::string_view before = rest;
    const uint32_t c = PopCodePoint(rest);
    const bool reorders = (c >= 0x202A && c <= 0x202E) || (c >= 0x2066 && c <= 0x2069);
    if (c == '\n') {
      shown += keep_newlines ? "\n" : "\\n";
    } else if (c == '\t') {
      shown += "\\t";
    } else if (c < 0x20 || (c >= 0x7F && c < 0xA0) || reorders) {
      shown += fmt::format("\\u{:04x}", c);
    } else {
      shown += before.substr(0, before.size() - rest.size());
    }
  }
  return shown;
}

std::string Shortened(std::string_view text) {
  std::string_view rest = text;
  for (int i = 0; i < 200 && !rest.empty(); ++i) PopCodePoint(rest);
  return std::string(text.substr(0, text.size() - rest.size())) + (rest.empty() ? "" : "…");
}

std::string ShellQuote(std::string_view text) {
  const auto plain = [](unsigned char c) {
    return std::isalnum(c) != 0 ||
           std::string_view("/._-=:,+").find(static_cast<char>(c)) != std::string_view::npos;
  };
  if (!text.empty() && std::ranges::all_of(text, plain)) return std::string(text);
  std::string quoted = "'";
  quoted += ReplaceAll(text, "'", "'\\''");
  return quoted + "'";
}

std::string FormatBytes(int64_t bytes) {
  const double mib = static_cast<double>(bytes) / (1 << 20);
  // Rounded up, so that a size that is needed suffices when it is given back as --memory.
  if (mib >= 1024) return fmt::format("{:.1f}G", std::ceil(mib / 102.4) / 10);
  return fmt::format("{:.0f}M", std::ceil(mib));
}

std::string FormatDuration(double seconds) {
  const int64_t s = std::llround(seconds);
  if (s < 60) return fmt::format("{}s", s);
  if (s < 3600) return fmt::format("{}m{:02}s", s / 60, s % 60);
  return fmt::format("{}h{:02}m", s / 3600, s / 60 % 60);
}

std::string Count(size_t count, std::string_view noun) {
  return fmt::format("{} {}{}", count, noun, count == 1 ? "" : "s");
}

int64_t ParseBytes(std::string_view text) {
  const std::string lower = Lowercase(text);
  double number = 0;
  const auto [end, error] = std::from_chars(lower.data(), lower.data() + lower.size(), number);
  const std::string_view unit = Trim(end);
  // A unit is one of these letters, alone or followed by "b" or "ib".
  const size_t power = unit.empty() ? 0 : std::string_view("bkmgt").find(unit[0]);
  const bool known = power != std::string_view::npos &&
                     (unit.size() <= 1 || unit.substr(1) == "b" || unit.substr(1) == "ib");
  const double bytes = known ? std::ldexp(number, 10 * static_cast<int>(power)) : 0;
  if (error != std::errc() || !std::isfinite(bytes) || bytes < 1 || bytes > 1e18) {
    Refuse("'{}' is not a size; write it like 512M or 4G", text);
  }
  return static_cast<int64_t>(bytes);
}

}  // namespace decodelab
