#include "decodelab/experiment/prompts/csv.h"

#include <algorithm>

#include "decodelab/base/strings.h"
#include "decodelab/base/system/text_file.h"
#include "decodelab/base/values.h"
#include "decodelab/experiment/prompts/records.h"

namespace decodelab {
namespace {

// Room for the largest record with every character a doubled quote, and for its delimiters.
constexpr size_t kMaxRowBytes = 3 * kMaxRecordBytes;

// Apostrophes before a formula count too, so that adding one and removing one are inverses.
bool LooksLikeFormula(std::string_view text) {
  constexpr std::string_view kFormulaStarts = "=+-@\t\r";
  const size_t first = text.find_first_not_of('\'');
  if (first == std::string_view::npos) return false;
  return kFormulaStarts.find(text[first]) != std::string_view::npos &&
         !ParseNumber(text.substr(first));
}

}  // namespace

std::string WithoutFormulaGuard(std::string field) {
  if (field.starts_with('\'') && LooksLikeFormula(field)) field.erase(0, 1);
  return field;
}

size_t CsvRow::CountFilled() const {
  return std::ranges::count_if(fields,
                               [](const std::string& field) { return !Trim(field).empty(); });
}

std::optional<CsvRow> CsvParser::Next() {
  if (text_->From(offset_).empty()) return std::nullopt;
  CsvRow row{.line = line_};
  row_limit_ = offset_ + kMaxRowBytes;
  row.fields.push_back(TakeField(row));
  while (offset_ < row_limit_ && Accept({&delimiter_, 1})) {
    if (skip_space_) Accept(" ");
    row.fields.push_back(TakeField(row));
  }
  row.too_large = offset_ >= row_limit_;
  if (Accept("\n")) ++line_;
  return row;
}

bool CsvParser::Accept(std::string_view expected) {
  if (text_->Slice(offset_, offset_ + expected.size()) != expected) return false;
  offset_ += expected.size();
  return true;
}

std::string CsvParser::TakeUntil(std::string_view characters) {
  const size_t end = text_->Find(characters, offset_, row_limit_);
  std::string taken(text_->Slice(offset_, end));
  line_ += std::ranges::count(taken, '\n');
  offset_ = end;
  return taken;
}

std::string CsvParser::TakeField(CsvRow& row) {
  const std::string field_ends{delimiter_, '\n'};
  const size_t start = offset_;
  // A space after the delimiter, as people type it, does not undo the quotes.
  const bool quoted = Accept("\"") || (delimiter_ != kNoDelimiter && Accept(" \""));
  if (!quoted) return TakeUntil(field_ends);

  std::string field = TakeUntil("\"");
  while (offset_ < row_limit_ && Accept("\"\"")) {
    field += '"';
    field += TakeUntil("\"");
  }
  if (!Accept("\"")) row.unclosed_quote = true;
  const std::string after_quotes = TakeUntil(field_ends);
  if (Trim(after_quotes).empty()) return field;

  // The quotes are part of the text, as in: "Hello," she said. If they span lines, though, the
  // first was left open and has met the quote that opens a later field.
  if (field.find('\n') != std::string::npos) row.unclosed_quote = true;
  return std::string(text_->Slice(start, offset_));
}

}  // namespace decodelab
