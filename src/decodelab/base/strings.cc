#include "decodelab/base/strings.h"

#include <algorithm>
#include <cctype>
#include <charconv>
#include <cmath>

#include "decodelab/base/errors.h"

namespace decodelab {
namespace {

struct Sequence {
  size_t length;
  bool valid;
};

// Follows table 3-7 of the Unicode standard.
Sequence NextSequence(std::string_view bytes) {
  const auto lead = static_cast<uint8_t>(bytes[0]);
  if (lead < 0x80) return {1, true};
  if (lead < 0xC2 || lead > 0xF4) return {1, false};
  const size_t length = lead < 0xE0 ? 2 : lead < 0xF0 ? 3 : 4;
  uint8_t low = lead == 0xE0 ? 0xA0 : lead == 0xF0 ? 0x90 : 0x80;
  uint8_t high = lead == 0xED ? 0x9F : lead == 0xF4 ? 0x8F : 0xBF;
  for (size_t i = 1; i < length; ++i) {
    if (i == bytes.size()) return {i, false};
    const auto byte = static_cast<uint8_t>(bytes[i]);
    if (byte < low || byte > high) return {i, false};
    low = 0x80;
    high = 0xBF;
  }
  return {length, true};
}

bool IsSpace(char32_t c) {
  return (c >= 9 && c <= 13) || (c >= 0x1C && c <= 0x20) || c == 0x85 || c == 0xA0 || c == 0x1680 ||
         (c >= 0x2000 && c <= 0x200A) || c == 0x2028 || c == 0x2029 || c == 0x202F || c == 0x205F ||
         c == 0x3000;
}

}  // namespace

size_t ValidUtf8Length(std::string_view bytes) {
  size_t at = 0;
  while (at < bytes.size()) {
    const Sequence next = NextSequence(bytes.substr(at));
    if (!next.valid) break;
    at += next.length;
  }
  return at;
}

std::string RepairUtf8(std::string_view bytes) {
  std::string text;
  while (true) {
    const size_t valid = ValidUtf8Length(bytes);
    text += bytes.substr(0, valid);
    bytes.remove_prefix(valid);
    if (bytes.empty()) return text;
    text += "\uFFFD";
    bytes.remove_prefix(NextSequence(bytes).length);
  }
}

char32_t PopCodePoint(std::string_view& text) {
  const size_t length = NextSequence(text).length;
  char32_t code = static_cast<uint8_t>(text[0]) & (length == 1 ? 0xFF : 0xFF >> (length + 1));
  for (size_t i = 1; i < length; ++i) code = code << 6 | (text[i] & 0x3F);
  text.remove_prefix(length);
  return code;
}

std::string_view Trim(std::string_view text) {
  const size_t first = text.find_first_not_of(" \t\r\n");
  if (first == std::string_view::npos) return {};
  return text.substr(first, text.find_last_not_of(" \t\r\n") - first + 1);
}

std::string Lowercase(std::string_view text) {
  std::string lower(text);
  for (char& c : lower) c = static_cast<char>(std::tolower(static_cast<unsigned char>(c)));
  return lower;
}

std::vector<std::string> Split(std::string_view text, char separator) {
  std::vector<std::string> parts;
  while (true) {
    const size_t end = text.find(separator);
    parts.emplace_back(text.substr(0, end));
    if (end == std::string_view::npos) return parts;
    text.remove_prefix(end + 1);
  }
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

std::string ShellQuote(std::string_view text) {
  const auto plain = [](unsigned char c) {
    return std::isalnum(c) != 0 ||
           std::string_view("/._-=:,+").find(static_cast<char>(c)) != std::string_view::npos;
  };
  if (!text.empty() && std::ranges::all_of(text, plain)) return std::string(text);
  std::string quoted = "'";
  for (const char c : text) quoted += c == '\'' ? std::string("'\\''") : std::string(1, c);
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
