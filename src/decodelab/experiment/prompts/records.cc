#include "decodelab/experiment/prompts/records.h"

#include "decodelab/base/files.h"
#include "decodelab/base/strings.h"
#include "decodelab/base/system/text_file.h"
#include "decodelab/base/values.h"
#include "decodelab/experiment/prompts/csv_records.h"
#include "decodelab/experiment/prompts/json_records.h"

namespace decodelab {
namespace {

fs::path NameWithoutGzip(const fs::path& path) {
  return Lowercase(path.extension().string()) == ".gz" ? path.stem() : path.filename();
}

// A record a line: JSON if `json` is set, and otherwise plain text.
void ReadLines(TextReader& text, const std::string& origin, bool json, size_t max_record_bytes,
               const RecordVisitor& visit) {
  size_t begin = 0;
  for (size_t number = 1; !text.From(begin).empty(); ++number) {
    text.Discard(begin);
    const size_t end = text.Find("\n", begin, begin + max_record_bytes + 1);
    const auto place = [&] { return fmt::format("{}:{}", origin, number); };
    if (end - begin > max_record_bytes) RefuseLargeRecord(place());
    const std::string_view line = text.Slice(begin, end);
    if (!Trim(line).empty()) {
      const Record record =
          json ? ReadJsonLine(text, begin, end, origin, number) : Record::BareText(line, place());
      if (!visit(record)) return;
    }
    begin = end + 1;
  }
}

[[noreturn]] void RefuseFormat(const fs::path& path, const std::string& extension) {
  const auto quoted_as = [&](const char* other) {
    return QuoteText(fs::path(path).replace_extension(other).string());
  };
  std::string remedy = "; save it as one of those";
  if (extension == ".parquet" || extension == ".feather") {
    remedy = fmt::format(
        "; convert it in Python with pandas.read_{}({}).to_json({}, orient=\"records\", "
        "lines=True)",
        extension.substr(1), QuoteText(path.string()), quoted_as(".jsonl"));
  } else if (extension == ".xlsx" || extension == ".xls" || extension == ".ods") {
    remedy = fmt::format(
        "; convert it in Python with pandas.read_excel({}, dtype=str).to_csv({}, index=False)",
        QuoteText(path.string()), quoted_as(".csv"));
  } else if (!fs::exists(path)) {
    remedy = ", or a list such as [\"Once upon\"]";
  }
  Refuse("{}: expected a .txt, .jsonl, .json, .csv or .tsv file{}", path.string(), remedy);
}

}  // namespace

void ReadRecords(const fs::path& path, const RecordOptions& options, const RecordVisitor& visit) {
  const std::string extension = Lowercase(NameWithoutGzip(path).extension().string());
  const bool table = extension == ".csv" || extension == ".tsv";
  const bool json_lines = extension == ".jsonl" || extension == ".ndjson";
  if (!table && !json_lines && extension != ".json" && extension != ".txt") {
    RefuseFormat(path, extension);
  }
  const std::string origin = path.string();
  TextReader text(path, options.max_file_bytes);
  if (table) {
    ReadCsvFile(text, origin, options, visit);
  } else if (extension == ".json") {
    ReadJsonFile(text, origin, options, visit);
  } else {
    ReadLines(text, origin, json_lines, options.max_record_bytes, visit);
  }
}

std::string RecordFileStem(const fs::path& path) { return NameWithoutGzip(path).stem().string(); }

void RefuseLargeRecord(const std::string& place) {
  Refuse("{}: a record is larger than the limit of 1 MiB", place);
}

}  // namespace decodelab
