// The syntax of CSV: as spreadsheets write it, and as they can safely open it.
#pragma once

#include <cstddef>
#include <optional>
#include <string>
#include <string_view>

#include "decodelab/api/settings.h"

namespace decodelab {

class TextReader;

// Removes the apostrophe that CsvField added, if it added one.
std::string WithoutFormulaGuard(std::string field);

struct CsvRow {
  Strings fields{};
  size_t line = 0;
  bool unclosed_quote = false;
  bool too_large = false;  // Then `fields` is only its start.

  // How many fields hold more than white space.
  [[nodiscard]] size_t CountFilled() const;
};

// Cuts a text into rows. A copy reads on from the same place.
class CsvParser {
 public:
  // For a table of one column, whose commas belong to the text.
  static constexpr char kNoDelimiter = '\0';

  // Starts at `offset`, which is on line number `line`.
  CsvParser(TextReader& text, char delimiter, size_t offset, size_t line)
      : text_(&text), delimiter_(delimiter), offset_(offset), line_(line) {}

  // The next row, which may be blank, or none at the end.
  std::optional<CsvRow> Next();
  // From here on, one space after each delimiter is not data.
  void SkipSpaceAfterDelimiter() { skip_space_ = true; }

  [[nodiscard]] char delimiter() const { return delimiter_; }
  [[nodiscard]] size_t offset() const { return offset_; }

 private:
  // Takes `expected` if it comes next.
  bool Accept(std::string_view expected);
  // Takes all before the first of `characters`, or up to the end of the text or of the row's limit.
  std::string TakeUntil(std::string_view characters);
  std::string TakeField(CsvRow& row);

  TextReader* text_;
  char delimiter_;
  size_t offset_;
  size_t line_;
  size_t row_limit_ = 0;  // The offset at which the current row is too large.
  bool skip_space_ = false;
};

}  // namespace decodelab
