// Feeds part of a text file to nlohmann's parser, a character at a time.
#pragma once

#include <iterator>
#include <limits>
#include <string>
#include <string_view>

#include "decodelab/base/system/text_file.h"

namespace decodelab {

// It does what the parser has no option for: it gives null in place of Python's NaN and Infinity,
// and it knows where the current record starts and how large it has grown.
class JsonInput {
 public:
  static constexpr size_t kNoLimit = std::numeric_limits<size_t>::max();

  // All copies share one position. A default iterator is the end.
  struct Iterator {
    using iterator_category = std::input_iterator_tag;
    using value_type = char;
    using difference_type = std::ptrdiff_t;
    using pointer = const char*;
    using reference = char;

    char operator*() const { return input->Peek(); }
    Iterator& operator++() {
      input->Advance();
      return *this;
    }
    bool operator==(const Iterator& other) const { return AtEnd() == other.AtEnd(); }
    [[nodiscard]] bool AtEnd() const { return input == nullptr || input->AtEnd(); }

    JsonInput* input = nullptr;
  };

  // Reads [begin, end) of `text`, which starts on line number `line`.
  JsonInput(TextReader& text, std::string origin, size_t begin = 0, size_t end = kNoLimit,
            size_t line = 1);

  // The next character that is not white space, without taking it; 0 at the end.
  char SkipSpace();
  // The next record starts at the next character that is no space or comma. It is refused as soon
  // as it has more than `max_bytes`.
  void StartRecord(size_t max_bytes);
  [[nodiscard]] size_t record_bytes() const { return record_bytes_; }
  // The file and the line on which the record starts.
  [[nodiscard]] std::string Place() const;

 private:
  // Peek and Advance may be called only after this has returned false.
  bool AtEnd();
  [[nodiscard]] char Peek() const { return replacement_.empty() ? piece_[0] : replacement_[0]; }
  void Advance();
  void LoadPiece();

  TextReader& text_;
  std::string origin_;
  size_t offset_;
  size_t end_;
  size_t line_;
  std::string_view piece_;        // Some of the text from `offset_` on.
  std::string_view replacement_;  // What is left of a "null" that is given before `piece_`.
  bool in_string_ = false;
  bool after_backslash_ = false;
  size_t record_line_;
  size_t record_bytes_ = 0;
  size_t max_record_bytes_ = kNoLimit;
};

}  // namespace decodelab
