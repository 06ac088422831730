#include "decodelab/decoding/answers/lines.h"

#include <algorithm>

namespace decodelab {

FirstLine SplitFirstLine(std::string_view text) {
  static const Pattern kVisible(R"(\S)", "answer");
  const std::optional<Pattern::Match> visible = kVisible.Find(text);
  if (!visible) return {};
  const size_t break_before = text.find_last_of("\r\n", visible->begin);
  if (break_before != std::string_view::npos) text.remove_prefix(break_before + 1);
  const std::string_view line = text.substr(0, text.find('\n'));
  const size_t end = std::min(line.find('\r'), line.size());
  return {text.substr(0, end), text.substr(end)};
}

std::string_view PopLastLine(std::string_view& text) {
  const size_t line_break = text.rfind('\n');
  const bool is_only_line = line_break == std::string_view::npos;
  const std::string_view line = is_only_line ? text : text.substr(line_break + 1);
  text = text.substr(0, is_only_line ? 0 : line_break);
  return line;
}

std::string_view FirstSentence(std::string_view text) {
  // The full stop of an initial or a title, as in "J. K. Rowling" and "St. Louis", ends nothing.
  static const Pattern kEnd(
      R"((?x) [\r\n。] | (?<! \b\p{Lu} | \b(?:St|Dr|Mr|Ms|Mt|Jr) | \bMrs ) \. (?= \s | \z ))",
      "answer");
  const std::optional<Pattern::Match> end = kEnd.Find(text);
  return end ? text.substr(0, end->begin) : text;
}

bool IsAscii(std::string_view text) {
  unsigned char bits = 0;
#pragma omp simd reduction(| : bits)
  for (const char byte : text) bits |= static_cast<unsigned char>(byte);
  return bits < 0x80;
}

std::optional<Pattern::Match> FindMatch(const Pattern& pattern, std::string_view text, bool last) {
  std::optional<Pattern::Match> found = pattern.Find(text);
  while (found && last) {
    const std::optional<Pattern::Match> next = pattern.Find(text, found->end);
    if (!next) break;
    found = next;
  }
  return found;
}

}  // namespace decodelab
