// Regular expressions over UTF-8 text, in PCRE2's syntax. Implemented in base/pattern.cc.
#pragma once

#include <cstddef>
#include <memory>
#include <optional>
#include <string>
#include <string_view>

namespace decodelab {

// Safe to share between threads. A bad or endlessly backtracking pattern throws a UserError that
// begins with `owner`.
class Pattern {
 public:
  Pattern(const std::string& source, const std::string& owner);

  struct Match {
    size_t begin;
    size_t end;
  };
  // The bytes of the first match at or after byte `from`. `text` must be valid UTF-8.
  [[nodiscard]] std::optional<Match> Find(std::string_view text, size_t from = 0) const;
  struct Capture {
    Match whole;
    // The first group that took part, or empty if none did. With no groups, the whole match.
    Match group;
  };
  // That match with its group.
  [[nodiscard]] std::optional<Capture> FindCapture(std::string_view text, size_t from = 0) const;
  // Where that match ends.
  [[nodiscard]] std::optional<size_t> MatchEnd(std::string_view text, size_t from = 0) const;
  [[nodiscard]] bool FoundIn(std::string_view text) const { return MatchEnd(text).has_value(); }

 private:
  struct Compiled;
  std::shared_ptr<const Compiled> compiled_;
};

}  // namespace decodelab
