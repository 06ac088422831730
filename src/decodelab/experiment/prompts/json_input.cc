#include "decodelab/experiment/prompts/json_input.h"

#include "decodelab/experiment/prompts/records.h"

namespace decodelab {
namespace {

bool IsJsonSpace(char c) { return c == ' ' || c == '\t' || c == '\n'; }

}  // namespace

JsonInput::JsonInput(TextReader& text, std::string origin, size_t begin, size_t end, size_t line)
    : text_(text),
      origin_(std::move(origin)),
      offset_(begin),
      end_(end),
      line_(line),
      record_line_(line) {}

char JsonInput::SkipSpace() {
  while (!AtEnd()) {
    if (!IsJsonSpace(Peek())) return Peek();
    Advance();
  }
  return 0;
}

void JsonInput::StartRecord(size_t max_bytes) {
  record_bytes_ = 0;
  max_record_bytes_ = max_bytes;
}

std::string JsonInput::Place() const { return fmt::format("{}:{}", origin_, record_line_); }

void JsonInput::LoadPiece() {
  if (offset_ == end_) {
    piece_ = {};
    return;
  }
  text_.Discard(offset_);
  piece_ = text_.From(offset_).substr(0, end_ - offset_);
}

bool JsonInput::AtEnd() {
  if (!replacement_.empty()) return false;
  if (piece_.empty()) LoadPiece();
  if (piece_.empty()) return true;
  const char next = piece_[0];
  if (in_string_ || (next != 'N' && next != 'I' && next != '-')) return false;
  for (const std::string_view word : {"NaN", "Infinity", "-Infinity"}) {
    if (word[0] == next && text_.Slice(offset_, offset_ + word.size()) == word) {
      offset_ += word.size();
      replacement_ = "null";
    }
  }
  LoadPiece();  // Slice may have moved the text.
  return false;
}

void JsonInput::Advance() {
  const char c = Peek();
  if (replacement_.empty()) {
    piece_.remove_prefix(1);
    ++offset_;
  } else {
    replacement_.remove_prefix(1);
  }

  if (after_backslash_) {
    after_backslash_ = false;
  } else if (c == '\\') {
    after_backslash_ = true;
  } else if (c == '"') {
    in_string_ = !in_string_;
  }

  if (record_bytes_ == 0) record_line_ = line_;
  if (c == '\n') ++line_;
  const bool between_records = record_bytes_ == 0 && (IsJsonSpace(c) || c == ',');
  if (!between_records) ++record_bytes_;
  if (record_bytes_ > max_record_bytes_) RefuseLargeRecord(Place());
}

}  // namespace decodelab
