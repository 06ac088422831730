#include "decodelab/prompts/csv.h"

#include <algorithm>

#include "decodelab/base/errors.h"
#include "decodelab/base/strings.h"
#include "decodelab/base/values.h"
#include "decodelab/system/log.h"

namespace decodelab {
namespace {

constexpr char kNoDelimiter = '\0';
constexpr size_t kMostTitleRows = 20;

// Apostrophes before a formula count too, so that adding one and removing one are inverses.
bool LooksLikeFormula(std::string_view text) {
  const size_t first = text.find_first_not_of('\'');
  return first != std::string_view::npos && !ParseNumber(text.substr(first)) &&
         std::string_view("=+-@\t\r").find(text[first]) != std::string_view::npos;
}

size_t Filled(const Strings& row) {
  return std::ranges::count_if(row, [](const std::string& field) { return !Trim(field).empty(); });
}

struct Cursor {
  std::string_view rest;
  char delimiter;
  size_t next_line = 1;
  size_t line = 0;  // Of the row just read.
  bool unclosed = false;
  bool spaced = false;  // Whether each delimiter is followed by a space that is not data.

  // The next row that is not empty, or none at the end.
  Strings Next() {
    while (!rest.empty()) {
      line = next_line;
      Strings row;
      for (char end = delimiter; end != '\n';) {
        if (spaced && !row.empty() && rest.starts_with(' ')) Take(1);
        row.push_back(Field());
        end = rest.empty() ? '\n' : rest[0];
        Take(1);
      }
      if (Filled(row) > 0) return row;
    }
    return {};
  }

  std::string_view Take(size_t count) {
    const std::string_view taken = rest.substr(0, count);
    next_line += std::ranges::count(taken, '\n');
    rest.remove_prefix(taken.size());
    return taken;
  }

  std::string Field() {
    const std::string ends{delimiter, '\n'};
    const Cursor start = *this;
    // A space after the delimiter, as people type it, does not undo the quotes.
    if (rest.starts_with(" \"") && delimiter != kNoDelimiter) Take(1);
    std::string field;
    const bool quoted = rest.starts_with('"');
    for (bool first = true; quoted && rest.starts_with('"'); first = false) {
      Take(1);
      unclosed |= rest.find('"') == std::string_view::npos;
      field += first ? "" : "\"";
      field += Take(rest.find('"'));
      Take(1);
    }
    const std::string_view tail = Take(rest.find_first_of(ends));
    if (quoted && !Trim(tail).empty()) {  // As in: "Hello," she said.
      if (field.find('\n') != std::string::npos) unclosed = true;
      return std::string(start.rest.substr(0, start.rest.size() - rest.size()));
    }
    if (!quoted) field = tail;
    return field.starts_with('\'') && LooksLikeFormula(field) ? field.substr(1) : field;
  }
};

struct Header {
  Cursor below;
  Strings names;
  bool hinted = false;
  bool after_titles = false;
};

// Rows above the header are titles only if they are narrower than it.
Header FindHeader(Cursor cursor, const Strings& hints) {
  Header first{cursor, {}};
  size_t widest = 0;
  for (size_t i = 0; i < kMostTitleRows; ++i) {
    const Strings row = cursor.Next();
    if (i == 0) first = {cursor, row};
    const bool hinted = std::ranges::any_of(row, [&](const std::string& field) {
      return std::ranges::count(hints, Lowercase(Trim(field))) > 0;
    });
    if (hinted && (widest < Filled(row) || widest == 1)) return {cursor, row, true, i > 0};
    widest = std::max(widest, Filled(row));
  }
  return first;
}

}  // namespace

std::string CsvField(std::string_view text) {
  std::string field = (LooksLikeFormula(text) ? "'" : "") + std::string(text);
  if (field.find_first_of(",;\t\"\r\n") == std::string::npos) return field;
  std::string quoted = "\"";
  for (const char c : field) quoted.append(c == '"' ? 2 : 1, c);
  return quoted + '"';
}

void ReadCsv(std::string_view text, const std::string& origin, const Strings& hints,
             const std::function<bool(const Strings&, const Strings&, size_t)>& visit) {
  Cursor start{text, kNoDelimiter};
  // With a single column, commas belong to the text: some spreadsheets do not quote them.
  std::string delimiters{kNoDelimiter, ',', ';', '\t'};
  if (Lowercase(text.substr(0, 4)) == "sep=" && text.find('\n') == 5) {
    delimiters = std::string{kNoDelimiter, text[4]};
    start.Take(6);
  }
  Header header = FindHeader(start, hints);
  for (const char delimiter : delimiters.substr(1)) {
    start.delimiter = delimiter;
    Header other = FindHeader(start, hints);
    if (std::pair(other.hinted, other.names.size()) >
        std::pair(header.hinted, header.names.size())) {
      header = std::move(other);
    }
  }
  Cursor& cursor = header.below;
  if (header.names.size() == 1 && (!header.hinted || header.after_titles)) {
    Warn(fmt::format("{}:{}: '{:.40}' is taken as the column's name, and reading starts below it",
                     origin, cursor.line, header.names[0]));
  }

  // A header such as "id, prompt" shows how the rows were typed.
  cursor.spaced =
      header.names.size() > 1 &&
      std::all_of(header.names.begin() + 1, header.names.end(), [](const std::string& name) {
        return name.starts_with(' ') && !name.ends_with(' ');
      });

  Strings names;
  for (const std::string& name : header.names) {
    if (!Trim(name).empty()) names.emplace_back(Trim(name));
  }
  for (Strings row = cursor.Next(); !row.empty() || cursor.unclosed; row = cursor.Next()) {
    if (cursor.unclosed) {
      Refuse("{}:{}: a quote is never closed; inside quotes, write \" as \"\"", origin,
             cursor.line);
    }
    const size_t filled = Filled(row);
    row.resize(std::min(row.size(), header.names.size()));
    if (Filled(row) < filled) {
      Refuse("{}:{}: more fields than the header's {}; put quotes around text that holds '{}'",
             origin, cursor.line, row.size(), cursor.delimiter);
    }
    Strings fields;
    for (size_t i = 0; i < row.size(); ++i) {
      if (!Trim(header.names[i]).empty()) fields.push_back(std::move(row[i]));
    }
    if (Filled(fields) > 0 && !visit(names, fields, cursor.line)) return;
  }
}

}  // namespace decodelab
