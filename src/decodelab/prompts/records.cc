#include "decodelab/prompts/records.h"

#include <algorithm>

#include "decodelab/base/files.h"
#include "decodelab/base/strings.h"
#include "decodelab/prompts/csv.h"
#include "decodelab/system/text_file.h"

namespace decodelab {
namespace {

using Visit = std::function<bool(const Record&)>;

void CheckSize(size_t bytes, const std::string& place) {
  if (bytes > kMaxRecordBytes) Refuse("{}: a record is larger than the limit of 1 MiB", place);
}

Record FromJson(std::string_view source, const std::string& place) {
  CheckSize(source.size(), place);
  Json json = ParseJson(source, place);
  if (json.is_number() || json.is_boolean()) json = Trim(source);
  if (json.is_string()) json = {{"text", json}};
  if (!json.is_object()) Refuse("{}: a record must be an object or a string", place);
  return {std::move(json), place, false, source};
}

void ReadLines(std::string_view text, const std::string& origin, bool json, const Visit& visit) {
  for (size_t number = 1; !text.empty(); ++number) {
    const std::string_view line = text.substr(0, text.find('\n'));
    text.remove_prefix(std::min(text.size(), line.size() + 1));
    if (Trim(line).empty()) continue;
    const std::string place = fmt::format("{}:{}", origin, number);
    CheckSize(line.size(), place);
    if (!visit(json ? FromJson(line, place) : Record{{{"text", line}}, place})) return;
  }
}

// Cuts the list at its top-level commas, so that each record has a line and is parsed alone.
void ReadJsonList(std::string_view text, const std::string& origin, const Visit& visit) {
  size_t start = text.find('[') + 1;
  size_t line = 1;
  size_t counted = 0;
  bool quoted = false;
  for (size_t i = start, depth = 0; i < text.size(); ++i) {
    const char c = text[i];
    if (c == '"' || quoted) {
      quoted ^= c == '"';
      i += c == '\\' ? 1 : 0;
    } else if (depth == 0 && (c == ',' || c == ']')) {
      const std::string_view item = Trim(text.substr(start, i - start));
      const size_t at = item.empty() ? i : item.data() - text.data();
      line += std::ranges::count(text.substr(counted, at - counted), '\n');
      counted = at;
      const bool no_item = item.empty() && c == ']';
      if (!no_item && !visit(FromJson(item, fmt::format("{}:{}", origin, line)))) return;
      if (c == ']' && Trim(text.substr(i + 1)).empty()) return;
      if (c == ']') break;
      start = i + 1;
    } else if (c == '[' || c == '{') {
      ++depth;
    } else if ((c == ']' || c == '}') && depth > 0) {
      --depth;
    }
  }
  Refuse("{}:{}: broken JSON: the list does not end where the file does", origin, line);
}

// What pandas' to_json writes by default: {column: {row number: value}}.
void ReadJsonColumns(std::string_view text, const std::string& origin, const Visit& visit) {
  const auto columns = ParseJson<nlohmann::json>(text, origin);
  const auto by_number = [](const std::string& a, const std::string& b) {
    return a.size() != b.size() ? a.size() < b.size() : a < b;
  };
  std::map<std::string, Json, decltype(by_number)> rows;
  for (const auto& [name, column] : columns.items()) {
    if (!column.is_object()) Refuse("{}:1: a .json file must hold a list of records", origin);
    for (const auto& [row, value] : column.items()) rows[row][name] = value;
  }
  for (const auto& [row, fields] : rows) {
    if (!visit(FromJson(DumpJson(fields), fmt::format("{}, row {}", origin, row)))) return;
  }
}

void ReadTable(std::string_view text, const std::string& origin, const Strings& hints,
               const Visit& visit) {
  ReadCsv(text, origin, hints, [&](const Strings& names, const Strings& fields, size_t line) {
    Record record{Json::object(), fmt::format("{}:{}", origin, line), true};
    size_t bytes = 0;
    for (size_t i = 0; i < names.size(); ++i) {
      // A repeated name gets a space, which KeyOf ignores: it then refuses the two if they matter.
      std::string name = names[i];
      while (record.fields.contains(name)) name += ' ';
      record.fields[name] = i < fields.size() ? Json(fields[i]) : Json();
      bytes += i < fields.size() ? fields[i].size() : 0;
    }
    CheckSize(bytes, record.place);
    return visit(record);
  });
}

}  // namespace

std::string Record::KeyOf(std::string_view name) const {
  const std::string wanted = Lowercase(Trim(name));
  std::string found;
  for (const auto& item : fields.items()) {
    if (Trim(item.key()).size() != wanted.size() || Lowercase(Trim(item.key())) != wanted) continue;
    if (!found.empty()) {
      Refuse("{}: two columns, '{}' and '{}', could be the {}; rename one", place, found,
             Trim(item.key()), name);
    }
    found = item.key();
  }
  return found;
}

std::optional<std::string> Record::Text(std::string_view name) const {
  const std::string key = KeyOf(name);
  if (key.empty() || fields[key].is_null()) return std::nullopt;
  const Json& value = fields[key];
  if (value.is_string()) return value.get<std::string>();
  if (value.is_structured()) {
    Refuse("{}: {} must be text, not {:.40}", place, name, DumpJson(value));
  }
  // Parsing forgot how a number such as 1e3 was spelled, so it is looked up again.
  const std::string label = DumpJson(key);
  for (size_t at = source.find(label); value.is_number_float() && at != std::string_view::npos;
       at = source.find(label, at + 1)) {
    const std::string_view rest =
        source.substr(source.find_first_not_of(" \t\n:", at + label.size()));
    const std::string_view spelled = rest.substr(0, rest.find_first_not_of("+-.0123456789eE"));
    if (Json::parse(spelled, nullptr, false) == value) return std::string(spelled);
  }
  return DumpJson(value);
}

Strings Record::Texts(std::string_view name) const {
  const std::string key = KeyOf(name);
  if (!key.empty() && fields[key].is_array()) {
    Strings texts;
    for (const Json& item : fields[key]) {
      if (item.is_structured() || item.is_null()) Refuse("{}: {} must hold text", place, name);
      texts.push_back(item.is_string() ? item.get<std::string>() : DumpJson(item));
    }
    return texts;
  }
  const std::string text = Text(name).value_or("");
  return text.empty() ? Strings() : Strings{text};
}

void ReadRecords(const fs::path& path, const Strings& hints, const Visit& visit) {
  const std::string origin = path.string();
  const std::string kind = Lowercase(path.extension().string());
  if (kind != ".txt" && kind != ".jsonl" && kind != ".json" && kind != ".csv" && kind != ".tsv") {
    Refuse("{}: expected a .txt, .jsonl, .json, .csv or .tsv file{}", origin,
           fs::exists(path) ? "; save it as one of those" : ", or a list such as [\"Once upon\"]");
  }
  const std::string text = DecodeTextFile(ReadFile(path, kMaxRecordFileBytes), origin);
  if (kind == ".csv" || kind == ".tsv") {
    ReadTable(text, origin, hints, visit);
  } else if (kind == ".json" && Trim(text).starts_with('[')) {
    ReadJsonList(text, origin, visit);
  } else if (kind == ".json" && !Trim(text).empty()) {
    ReadJsonColumns(text, origin, visit);
  } else {
    ReadLines(text, origin, kind == ".jsonl", visit);
  }
}

}  // namespace decodelab
