#include "decodelab/experiment/prompts/records.h"

#include <algorithm>
#include <array>

#include "decodelab/base/files.h"
#include "decodelab/base/json_builder.h"
#include "decodelab/base/strings.h"
#include "decodelab/base/system/build.h"
#include "decodelab/base/system/python_child.h"
#include "decodelab/base/system/text_file.h"

namespace decodelab {
namespace {

struct FileFormat {
  std::string_view extension;
  Record::Syntax syntax;
  std::string_view keys;     // Those of FileKeys that apply to it.
  std::string_view task{};   // The module of src/python/child that reads it, if one does.
  std::string_view extra{};  // The extra of pyproject.toml that this module needs, if any.
};

constexpr std::array kFileFormats{
    FileFormat{".txt", Record::kBareText, "encoding"},
    FileFormat{".jsonl", Record::kJson, "encoding"},
    FileFormat{".ndjson", Record::kJson, "encoding"},
    FileFormat{".json", Record::kJson, "encoding records_field", "read_json"},
    FileFormat{".csv", Record::kTable, "encoding columns", "read_csv"},
    FileFormat{".tsv", Record::kTable, "encoding columns", "read_csv"},
    FileFormat{".xlsx", Record::kTable, "columns records_field", "read_excel", "excel"},
    FileFormat{".parquet", Record::kJson, "", "read_arrow", "arrow"},
    FileFormat{".arrow", Record::kJson, "", "read_arrow", "arrow"},
    FileFormat{".feather", Record::kJson, "", "read_arrow", "arrow"}};

fs::path NameWithoutGzip(const fs::path& path) {
  return Lowercase(path.extension().string()) == ".gz" ? path.stem() : path.filename();
}

const FileFormat& FormatOfFile(const fs::path& path) {
  const std::string extension = Lowercase(NameWithoutGzip(path).extension().string());
  for (const FileFormat& format : kFileFormats) {
    if (format.extension == extension) return format;
  }
  const char* remedy = "; save it as one of those";
  if (fs::is_directory(path)) remedy = "; name a file in this folder";
  if (!fs::exists(path)) remedy = ", or a list such as [\"Once upon\"]";
  Refuse("{}: expected a .txt, .jsonl, .json, .csv, .tsv, .xlsx, .parquet or .arrow file{}",
         path.string(), remedy);
}

void RefuseKeysExcept(std::string_view allowed, const FileKeys& keys, std::string_view source) {
  const auto check = [&](std::string_view key, bool is_set, std::string_view formats) {
    if (!is_set || std::ranges::count(Words(allowed), key) > 0) return;
    Refuse("{} has no effect on {}; it is for {}, so remove it", key, source, formats);
  };
  check("encoding", !keys.encoding.empty(), "a .txt, .jsonl, .json, .csv or .tsv file");
  check("columns", !keys.columns.empty(), "a .csv, .tsv or .xlsx file with no header");
  check("records_field", !keys.records_field.empty(), "a .json or .xlsx file");
}

// Python writes NaN and Infinity, which JSON lacks. They become null.
std::string WithoutNonFiniteNumbers(std::string_view json) {
  std::string plain;
  bool in_string = false;
  while (!json.empty()) {
    for (const std::string_view word : {"NaN", "Infinity", "-Infinity"}) {
      if (in_string || !json.starts_with(word)) continue;
      plain += "null";
      json.remove_prefix(word.size());
    }
    if (json.starts_with('"')) in_string = !in_string;
    const std::string_view next = json.substr(0, json.starts_with('\\') ? 2 : 1);
    plain += next;
    json.remove_prefix(next.size());
  }
  return plain;
}

// It notes how each fraction is spelled, which nlohmann's own parser forgets.
class RecordBuilder : public JsonBuilder {
 public:
  RecordBuilder(std::string place, Record::Syntax syntax) : record_{{}, std::move(place), syntax} {}

  Record Build(std::string_view json) && {
    const auto has = [&](const char* word) { return json.find(word) != std::string_view::npos; };
    if (has("NaN") || has("Infinity")) {
      Parse(WithoutNonFiniteNumbers(json));
    } else {
      Parse(json);
    }
    record_.fields = Take();
    const Json& value = record_.fields;
    if (value.is_object()) return std::move(record_);
    if (value.is_string()) return Record::BareText(value.get<std::string>(), Place());
    if (value.is_number_float()) return Record::BareText(record_.spellings.at(0).text, Place());
    if (value.is_number() || value.is_boolean()) return Record::BareText(DumpJson(value), Place());
    Refuse("{}: a record must be an object or a string, not {:.40}{}", Place(), DumpJson(value),
           value.is_array() ? R"(; write a conversation as {"messages": [...]})" : "");
  }

  bool number_float(double value, const std::string& text) override {
    if (depth() == 0) record_.spellings.push_back({"", value, text});
    if (in_object()) record_.spellings.push_back({last_key(), value, text});
    return JsonBuilder::number_float(value, text);
  }

 private:
  [[nodiscard]] std::string Place() const override { return record_.place; }

  Record record_;
};

void ReadRecordLines(const fs::path& path, const FileFormat& format, const RecordOptions& options,
                     const RecordVisitor& visit) {
  const auto read_line = [&](std::string_view line, size_t number) {
    const std::string place = fmt::format("{}:{}", path.string(), number);
    if (line.size() > options.max_record_bytes) {
      Refuse("{}: a record is larger than the limit of 1 MiB", place);
    }
    if (Trim(line).empty()) return true;
    if (format.syntax == Record::kBareText) return visit(Record::BareText(line, place));
    if (Trim(line).starts_with('[')) {
      Refuse(
          "{}: a line must hold one record, not a list; write a conversation as "
          R"({{"messages": [...]}}, or name a file that is one list .json)",
          place);
    }
    return visit(RecordBuilder(place, format.syntax).Build(line));
  };
  ReadTextLines(path, options.keys.encoding, options.max_file_bytes, options.max_record_bytes,
                read_line);
}

// src/python/child/record_file.py describes what the child reads and prints.
void ReadRecordsInPython(const fs::path& path, const FileFormat& format,
                         const RecordOptions& options, const RecordVisitor& visit) {
  CheckFileSize(path, options.max_file_bytes);
  if (!format.extra.empty()) InstallExtra(std::string(format.extra));
  const Json request{{"name", path.string()},
                     {"extension", format.extension},
                     {"expected_fields", options.expected_fields},
                     {"encoding", options.keys.encoding},
                     {"columns", options.keys.columns},
                     {"records_field", options.keys.records_field},
                     {"max_file_bytes", options.max_file_bytes},
                     {"max_record_bytes", options.max_record_bytes},
                     {"memory_bytes", options.memory_bytes}};
  PythonChild child(std::string(format.task), DumpJson(request) + '\n' + path.string(),
                    "read " + path.string());
  while (const std::optional<std::string> line = child.NextLine()) {
    const size_t tab = line->find('\t');
    if (tab == std::string::npos) continue;  // Something else in that Python has printed it.
    const std::string place = path.string() + line->substr(0, tab);
    if (!visit(RecordBuilder(place, format.syntax).Build(line->substr(tab + 1)))) return;
  }
}

}  // namespace

void ReadRecords(const fs::path& path, const RecordOptions& options, const RecordVisitor& visit) {
  const FileFormat& format = FormatOfFile(path);
  RefuseKeysExcept(format.keys, options.keys, path.string());
  if (format.task.empty()) {
    ReadRecordLines(path, format, options, visit);
  } else {
    ReadRecordsInPython(path, format, options, visit);
  }
}

void RefuseFileKeys(const FileKeys& keys, std::string_view source) {
  RefuseKeysExcept("", keys, source);
}

std::string RecordFileStem(const fs::path& path) { return NameWithoutGzip(path).stem().string(); }

}  // namespace decodelab
