// Rewrites the patterns of tokenizer.json from Oniguruma's syntax into PCRE2's.
#include <algorithm>
#include <cctype>

#include "decodelab/model/tokenizer/definition.h"

namespace decodelab {
namespace {

bool IsAsciiPunctuation(char c) { return std::ispunct(static_cast<unsigned char>(c)) != 0; }

class PatternRewriter {
 public:
  explicit PatternRewriter(std::string_view source) : source_(source), rest_(source) {}

  std::string Rewrite() {
    while (!rest_.empty()) {
      if (rest_.starts_with('\\')) {
        Escape();
      } else if (in_class_) {
        InsideClass();
      } else {
        OutsideClass();
      }
    }
    return result_;
  }

 private:
  [[noreturn]] void RefuseNext(size_t length) const {
    RefuseTokenizerFeature(
        fmt::format("'{}' in the pattern '{:.300}'", rest_.substr(0, length), source_));
  }
  void Replace(size_t length, std::string_view replacement) {
    result_ += replacement;
    rest_.remove_prefix(std::min(length, rest_.size()));
  }
  void Keep(size_t length) { Replace(length, rest_.substr(0, length)); }

  void Escape() {
    const char letter = rest_.size() > 1 ? rest_[1] : '\\';
    if (letter == 's' || letter == 'S') {
      // PCRE2's \s also takes U+180E, which Unicode no longer does.
      Replace(2, letter == 's' ? R"(\p{White_Space})" : R"(\P{White_Space})");
    } else if (letter == 'p' || letter == 'P') {
      Property();
    } else if (rest_.starts_with(R"(\x{)")) {
      Keep(rest_.find('}') == std::string_view::npos ? 2 : rest_.find('}') + 1);
    } else if (IsAsciiPunctuation(letter) ||
               std::string_view(" dDfnrtx").find(letter) != std::string_view::npos) {
      Keep(2);
    } else {
      RefuseNext(2);
    }
  }

  // A name of one or two letters is a general category. A longer one is taken for a script, and
  // marked as one, since PCRE2 would otherwise add the characters that scripts share.
  void Property() {
    const size_t close = rest_.find('}');
    if (!rest_.substr(2).starts_with('{') || close == std::string_view::npos) RefuseNext(3);
    const std::string_view name = rest_.substr(3, close - 3);
    if (name.size() <= 2 || name == "White_Space") {
      Keep(close + 1);
    } else {
      Replace(close + 1, fmt::format("{}sc={}}}", rest_.substr(0, 3), name));
    }
  }

  void InsideClass() {
    // Oniguruma nests and intersects classes.
    if (rest_.starts_with('[') || rest_.starts_with("&&")) RefuseNext(2);
    in_class_ = !rest_.starts_with(']');
    Keep(1);
  }

  void OutsideClass() {
    if (rest_.starts_with('[')) {
      in_class_ = true;
      Keep(rest_.starts_with("[^") ? 2 : 1);
      if (rest_.starts_with(']')) Keep(1);  // In the first place, it does not end the class.
    } else if (rest_.starts_with("(?") || rest_.starts_with("(*")) {
      Group();
    } else if (rest_.starts_with('^') || rest_.starts_with('$')) {
      // In Oniguruma these always match at every line.
      Replace(1, fmt::format("(?m:{})", rest_[0]));
    } else if (rest_.starts_with("}+") || rest_.starts_with("}?")) {
      RefuseNext(2);  // Oniguruma may read these as a second repeat, not as possessive or lazy.
    } else {
      Keep(1);
    }
  }

  void Group() {
    for (const std::string_view opening : {"(?:", "(?i:", "(?=", "(?!", "(?<=", "(?<!", "(?>"}) {
      if (!rest_.starts_with(opening)) continue;
      Keep(opening.size());
      return;
    }
    RefuseNext(3);
  }

  std::string_view source_;
  std::string_view rest_;
  std::string result_;
  bool in_class_ = false;
};

}  // namespace

std::string PcreFromOniguruma(std::string_view source) { return PatternRewriter(source).Rewrite(); }

std::string PcreFromLiteral(std::string_view literal) {
  std::string source;
  for (const char c : literal) {
    if (IsAsciiPunctuation(c)) source += '\\';
    source += c;
  }
  return source;
}

}  // namespace decodelab
