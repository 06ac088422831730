// The characters that one item of a pattern matches.
#pragma once

#include <memory>
#include <string>
#include <vector>

namespace decodelab {

constexpr char32_t kCodePointCount = 0x110000;

struct CodePointRange {
  char32_t begin;
  char32_t end;

  auto operator<=>(const CodePointRange&) const = default;
};

// Ranges in ascending order. None holds a surrogate, since no text does.
using CodePoints = std::vector<CodePointRange>;

CodePoints AllCodePoints();

// `item` matches one character, as \w, [^a-z] and (?i)k do. PCRE2 is asked about every character,
// so it means here just what it means in `events`. That takes some milliseconds the first time.
CodePoints CodePointsOf(const std::string& item);

}  // namespace decodelab
