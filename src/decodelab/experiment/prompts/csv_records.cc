#include "decodelab/experiment/prompts/csv_records.h"

#include <fmt/ranges.h>

#include <algorithm>
#include <map>

#include "decodelab/api/options.h"
#include "decodelab/base/strings.h"
#include "decodelab/base/system/log.h"
#include "decodelab/experiment/prompts/csv.h"

namespace decodelab {
namespace {

// How far the search for the header goes.
constexpr size_t kMostTitleRows = 20;
constexpr size_t kMostTitleBytes = 4 * kMaxRecordBytes;

struct Header {
  CsvParser below;  // At the row after the header.
  CsvRow row{};
  std::vector<CsvRow> titles{};  // The rows above it that are not blank.
  bool recognised = false;       // Whether it has an expected field.

  [[nodiscard]] const Strings& names() const { return row.fields; }
};

// The next row that is not blank, as long as it could still be the header.
std::optional<CsvRow> NextRowNearTop(CsvParser& parser) {
  while (parser.offset() < kMostTitleBytes) {
    std::optional<CsvRow> row = parser.Next();
    if (!row || row->CountFilled() > 0 || row->unclosed_quote) return row;
  }
  return std::nullopt;
}

// The first row with an expected field, if the rows above it are narrow enough to be titles.
// Otherwise the first row of all.
Header FindHeader(CsvParser parser, const Strings& expected_fields) {
  const auto is_expected = [&](const std::string& field) {
    return std::ranges::count(expected_fields, Lowercase(Trim(field))) > 0;
  };
  Header first{parser};
  std::vector<CsvRow> above;
  size_t widest_above = 0;
  while (above.size() < kMostTitleRows) {
    std::optional<CsvRow> row = NextRowNearTop(parser);
    if (!row) break;
    const size_t width = row->CountFilled();
    const bool titles_fit = widest_above < width || widest_above == 1;
    if (titles_fit && std::ranges::any_of(row->fields, is_expected)) {
      return {parser, std::move(*row), std::move(above), true};
    }
    if (above.empty()) first = {parser, *row};
    widest_above = std::max(widest_above, width);
    above.push_back(std::move(*row));
  }
  return first;
}

// Tries each delimiter. A recognised header wins, and then the one with the most columns.
Header FindDelimiterAndHeader(TextReader& text, const Strings& expected_fields) {
  std::string delimiters = ",;\t";
  size_t offset = 0;
  size_t line = 1;
  // Excel reads a first line such as "sep=;" as the name of the delimiter.
  const std::string start(text.Slice(0, 6));
  if (Lowercase(start).starts_with("sep=") && start.find('\n') == 5) {
    delimiters = start.substr(4, 1);
    offset = start.size();
    line = 2;
  }
  const auto rank = [](const Header& header) {
    return std::pair(header.recognised, header.names().size());
  };
  Header best = FindHeader({text, CsvParser::kNoDelimiter, offset, line}, expected_fields);
  for (const char delimiter : delimiters) {
    Header other = FindHeader({text, delimiter, offset, line}, expected_fields);
    if (rank(other) > rank(best)) best = std::move(other);
  }
  return best;
}

void RefuseIfBroken(const CsvRow& row, const std::string& origin) {
  if (row.unclosed_quote) {
    Refuse("{}:{}: a quote is never closed{}; inside quotes, write \" as \"\"", origin, row.line,
           row.too_large ? " within the limit of 1 MiB for a record" : "");
  }
  if (row.too_large) RefuseLargeRecord(fmt::format("{}:{}", origin, row.line));
}

// A header such as "id, prompt" shows that the rows were typed with a space after each delimiter.
bool HasSpaceAfterDelimiters(const Header& header) {
  const Strings& names = header.names();
  return names.size() > 1 && std::all_of(names.begin() + 1, names.end(), [](const auto& name) {
           return name.starts_with(' ') && !name.ends_with(' ');
         });
}

// Whether the header reads like a prompt that happens to hold an expected name, such as "If you
// need me, text". A row below that starts with a number shows that it is a header after all.
bool CouldBeSentence(const Header& header) {
  const auto has_several_words = [](const std::string& name) { return Words(name).size() > 1; };
  if (!header.recognised || !HasSpaceAfterDelimiters(header) ||
      std::ranges::none_of(header.names(), has_several_words)) {
    return false;
  }
  CsvParser below = header.below;
  const std::optional<CsvRow> next = NextRowNearTop(below);
  return !next || has_several_words(next->fields[0]) ||
         next->fields[0].find_first_of("0123456789") == std::string::npos;
}

// Refuses or warns wherever the choice of the header could have cost a record.
void CheckHeader(const Header& header, const std::string& origin) {
  Strings skipped;
  for (const CsvRow& title : header.titles) {
    RefuseIfBroken(title, origin);
    const auto filled =
        std::ranges::find_if(title.fields, [](const auto& field) { return !Trim(field).empty(); });
    skipped.push_back(fmt::format("line {} ('{:.40}')", title.line, *filled));
  }
  RefuseIfBroken(header.row, origin);

  const std::string delimiter(1, header.below.delimiter());
  const std::string shown = fmt::format("{}", fmt::join(header.names(), delimiter));
  const std::string place = fmt::format("{}:{}", origin, header.row.line);
  const bool sentence = CouldBeSentence(header);
  if (sentence && !skipped.empty()) {
    Refuse(
        "{}: cannot tell whether '{:.60}' is the header, below {}, or one of the texts; put the "
        "header on the first line, or name a file of one prompt a line .txt",
        place, shown, Count(skipped.size(), "title row"));
  }
  if (!skipped.empty()) {
    Warn(
        fmt::format("{}: '{:.60}' is taken as the header, and the title rows above it are "
                    "skipped: {}",
                    place, shown, fmt::join(skipped, ", ")));
  } else if (sentence) {
    Warn(fmt::format("{}: '{:.60}' is taken as the header, and reading starts below it", place,
                     shown));
  } else if (header.names().size() == 1 && !header.recognised) {
    Warn(fmt::format("{}: '{:.40}' is taken as the column's name, and reading starts below it",
                     place, shown));
  }
}

// Every table of a results folder starts with these columns.
bool IsResultsTable(const Header& header) {
  const std::vector<std::string_view> start{"cell", option::kStrategy.name, option::kSamples.name,
                                            option::kBeamWidth.name, option::kTemperature.name};
  const Strings& names = header.names();
  return names.size() > start.size() && std::equal(start.begin(), start.end(), names.begin());
}

// The key of each column in a record, or "" for a column without a name. A repeated name gets
// spaces after it, which Record ignores, so that it refuses the two only if they are asked for.
// Beyond 16 repeats it gets a number, since the spaces would grow as the square of the columns.
Strings ColumnKeys(const Header& header) {
  constexpr size_t kMostSpaces = 16;
  std::map<std::string_view, size_t> counts;
  Strings keys;
  for (const std::string& name : header.names()) {
    std::string key(Trim(name));
    const size_t earlier = counts[Trim(name)]++;
    if (!key.empty()) {
      key += earlier <= kMostSpaces ? std::string(earlier, ' ') : fmt::format(" ({})", earlier);
    }
    keys.push_back(std::move(key));
  }
  return keys;
}

}  // namespace

void ReadCsvFile(TextReader& text, const std::string& origin, const RecordOptions& options,
                 const RecordVisitor& visit) {
  const Header header = FindDelimiterAndHeader(text, options.expected_fields);
  CheckHeader(header, origin);
  const Strings keys = ColumnKeys(header);
  const bool guarded = IsResultsTable(header);
  CsvParser parser = header.below;
  if (HasSpaceAfterDelimiters(header)) parser.SkipSpaceAfterDelimiter();

  while (std::optional<CsvRow> row = parser.Next()) {
    text.Discard(parser.offset());
    RefuseIfBroken(*row, origin);
    const size_t filled = row->CountFilled();
    if (filled == 0) continue;
    if (filled > 1 && row->fields == header.names()) {
      Refuse("{}:{}: the header comes again, as when two files are joined; remove this line",
             origin, row->line);
    }
    Record record{Json::object(), fmt::format("{}:{}", origin, row->line), Record::kTable};
    row->fields.resize(std::min(row->fields.size(), keys.size()));
    if (row->CountFilled() < filled) {
      Refuse("{}: more fields than the header's {}; put quotes around text that holds '{}'",
             record.place, keys.size(), parser.delimiter());
    }

    size_t bytes = 0;
    bool has_data = false;
    for (size_t i = 0; i < keys.size(); ++i) {
      if (keys[i].empty()) continue;
      Json& value = record.fields[keys[i]];
      if (i >= row->fields.size()) continue;
      std::string& field = row->fields[i];
      bytes += field.size();
      has_data = has_data || !Trim(field).empty();
      value = guarded ? WithoutFormulaGuard(std::move(field)) : std::move(field);
    }
    if (bytes > options.max_record_bytes) RefuseLargeRecord(record.place);
    if (has_data && !visit(record)) return;
  }
}

}  // namespace decodelab
