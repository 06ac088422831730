// Cutting a reply into the parts in which answers are looked for.
#pragma once

#include <optional>
#include <string_view>

#include "decodelab/api/pattern.h"

namespace decodelab {

struct FirstLine {
  std::string_view line;  // The first that is not blank; empty if there is none.
  std::string_view rest;  // From the line break after it; empty if there is none.
};
FirstLine SplitFirstLine(std::string_view text);

// Takes the last line off `text`, with the line break before it.
std::string_view PopLastLine(std::string_view& text);

// Up to the end of the first sentence or line, without its full stop.
std::string_view FirstSentence(std::string_view text);

bool IsAscii(std::string_view text);

// The text without what `pattern` matches at its start. The pattern begins with ^.
inline std::string_view After(const Pattern& pattern, std::string_view text) {
  return text.substr(pattern.MatchEnd(text).value_or(0));
}

inline std::string_view Matched(std::string_view text, const Pattern::Match& match) {
  return text.substr(match.begin, match.end - match.begin);
}

// The first or the last match of a pattern that never matches an empty text.
std::optional<Pattern::Match> FindMatch(const Pattern& pattern, std::string_view text, bool last);

}  // namespace decodelab
