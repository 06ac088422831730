#include "decodelab/decoding/constraints/pattern_source.h"

#include <cctype>

#include "decodelab/api/pattern.h"
#include "decodelab/base/errors.h"
#include "decodelab/base/strings.h"

namespace decodelab {

PatternSource::PatternSource(std::string key, std::string text)
    : key_(std::move(key)), text_(std::move(text)), plain_(text_) {
  if (!IsUtf8(text_)) Refuse("{}: the pattern is not valid UTF-8", key_);
  // Escapes and comments are matched too, so that their braces are not taken for fields.
  static const Pattern kEscapeOrField(
      R"((?s)\\Q.*?(?:\\E|\z)|\\[pPxogk]\{[^}]*\}|\\N\{\s*U\+|\\c?.|\(\?#[^)]*\)|\{[\p{L}_][\w. -]*\})",
      "");
  for (auto match = kEscapeOrField.Find(text_); match;
       match = kEscapeOrField.Find(text_, match->end)) {
    if (text_[match->begin] != '{') continue;
    const size_t length = match->end - match->begin;
    fields_[match->begin] = {match->end, text_.substr(match->begin + 1, length - 2)};
    plain_.replace(match->begin, length, length, 'x');
  }
  try {
    const Pattern checked(plain_, key_);
  } catch (const UserError& error) {
    throw UserError(fields_.empty()
                        ? error.what()
                        : ReplaceAll(error.what(), Shortened(plain_), Shortened(text_)));
  }
}

std::string PatternSource::Name() const {
  return fmt::format("{}: the pattern '{}'", key_, Shortened(text_));
}

size_t PatternSource::CharacterAt(size_t byte) const {
  return CountCharacters(std::string_view(text_).substr(0, byte));
}

std::string EscapeForPattern(std::string_view text) {
  std::string escaped;
  for (const char c : text) {
    const auto byte = static_cast<unsigned char>(c);
    if (c == '\n') {
      escaped += "\\n";
    } else if (std::iscntrl(byte) != 0) {
      escaped += fmt::format("\\x{:02x}", byte);
    } else {
      if (std::ispunct(byte) != 0) escaped += '\\';
      escaped += c;
    }
  }
  return escaped;
}

}  // namespace decodelab
