// The text of `constraint` or `forbid`, in which {name} stands for a field of a record.
// A repeat after a field repeats all of it, and in brackets its characters join the class. A name
// in a # comment under (?x) still counts as a field.
#pragma once

#include <map>
#include <string>
#include <string_view>
#include <vector>

namespace decodelab {

class PatternSource {
 public:
  struct Field {
    size_t end;  // In bytes, after its closing brace.
    std::string name;
  };

  // Refuses what PCRE2 refuses. `key` is the setting that the pattern is the value of.
  PatternSource(std::string key, std::string text);

  // By the byte at which each begins.
  [[nodiscard]] const std::map<size_t, Field>& fields() const { return fields_; }
  // The pattern with plain letters over each field, so that every place stays where it is.
  [[nodiscard]] const std::string& plain() const { return plain_; }
  // As in "constraint: the pattern 'a+'".
  [[nodiscard]] std::string Name() const;
  // How many characters come before a byte.
  [[nodiscard]] size_t CharacterAt(size_t byte) const;

 private:
  std::string key_;
  std::string text_;
  std::string plain_;
  std::map<size_t, Field> fields_;
};

// A pattern that matches just `text`, and that may stand in a character class.
std::string EscapeForPattern(std::string_view text);

}  // namespace decodelab
