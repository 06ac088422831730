#include "decodelab/experiment/prompts/json_records.h"

#include <algorithm>
#include <map>

#include "decodelab/base/json_builder.h"
#include "decodelab/base/strings.h"
#include "decodelab/base/system/log.h"
#include "decodelab/base/values.h"
#include "decodelab/experiment/prompts/json_input.h"

namespace decodelab {
namespace {

// Builds one record at a time.
class RecordBuilder : public JsonBuilder<Json> {
 public:
  explicit RecordBuilder(JsonInput& input, size_t memory_bytes = JsonInput::kNoLimit)
      : input_(input), memory_bytes_(memory_bytes) {}

  // Reads one value. If `to_end` is set, nothing may follow it.
  bool Parse(bool to_end) {
    return Json::sax_parse(JsonInput::Iterator{&input_}, JsonInput::Iterator{}, this,
                           Json::input_format_t::json, to_end);
  }

  Record TakeRecord() {
    Json value = Take();
    std::vector<NumberSpelling> spellings = std::exchange(spellings_, {});
    if (value.is_object()) return {std::move(value), Place(), Record::kJson, std::move(spellings)};
    if (value.is_string()) return Record::BareText(value.get<std::string>(), Place());
    if (value.is_number_float()) return Record::BareText(spellings.at(0).text, Place());
    if (value.is_number() || value.is_boolean()) return Record::BareText(DumpJson(value), Place());
    Refuse("{}: a record must be an object or a string, not {:.40}{}", Place(), DumpJson(value),
           value.is_array() ? R"(; write a conversation as {"messages": [...]})" : "");
  }

  bool number_float(double value, const std::string& text) override {
    if (depth() == 0) spellings_.push_back({"", value, text});
    if (in_object()) spellings_.push_back({last_key(), value, text});
    return JsonBuilder::number_float(value, text);
  }

 protected:
  [[nodiscard]] std::string Place() const override { return input_.Place(); }
  JsonInput& input() { return input_; }

 private:
  void OnValue() override {
    constexpr size_t kBytesPerValue = 256;
    ++values_;
    if (values_ * kBytesPerValue + 2 * input_.record_bytes() > memory_bytes_) {
      Refuse("{}: the prompts are one JSON object, which does not fit in --memory; {}", Place(),
             kSaveAsJsonLines);
    }
  }

  JsonInput& input_;
  size_t memory_bytes_;
  size_t values_ = 0;
  std::vector<NumberSpelling> spellings_;
};

// Visits each item of the outermost list as soon as it is complete, and never builds that list.
class RecordListBuilder : public RecordBuilder {
 public:
  RecordListBuilder(JsonInput& input, size_t max_record_bytes, const RecordVisitor& visit)
      : RecordBuilder(input), max_record_bytes_(max_record_bytes), visit_(visit) {}

  bool start_array(size_t size) override {
    if (in_list_) return RecordBuilder::start_array(size);
    in_list_ = true;
    input().StartRecord(max_record_bytes_);
    return true;
  }
  bool end_array() override { return depth() == 0 || RecordBuilder::end_array(); }
  bool parse_error(size_t position, const std::string& token,
                   const Json::exception& error) override {
    // People leave a comma after the last record. The bracket is then all that a record has.
    const bool comma_after_last = depth() == 0 && input().record_bytes() == 1 &&
                                  token.ends_with(']') && input().SkipSpace() == 0;
    if (comma_after_last) return false;
    return RecordBuilder::parse_error(position, token, error);
  }

 private:
  bool OnComplete() override {
    const Record record = TakeRecord();
    input().StartRecord(max_record_bytes_);
    return visit_(record);
  }

  size_t max_record_bytes_;
  const RecordVisitor& visit_;
  bool in_list_ = false;
};

bool IsExpected(const std::string& name, const RecordOptions& options) {
  return std::ranges::count(options.expected_fields, Lowercase(Trim(name))) > 0;
}

// Whether the only object of a file is what pandas' to_json writes by default:
// {column: {row label: value}}. It is a record instead if a path leads into it.
bool HoldsColumns(const Record& whole, const RecordOptions& options) {
  const auto is_path_into_it = [&](const std::string& name) {
    return whole.Has(name) && whole.KeyOf(name).empty();
  };
  return whole.syntax == Record::kJson && std::ranges::all_of(whole.fields, &Json::is_object) &&
         std::ranges::none_of(options.expected_fields, is_path_into_it);
}

// Python's other ways to save a table: {column: [values]}, and pandas' "split" and "table".
void RefuseIfTableOfLists(const Record& whole, const RecordOptions& options) {
  const auto holds_list = [&](const std::string& name) {
    const Json* value = whole.Find(name);
    return value != nullptr && value->is_array();
  };
  const auto is_column = [&](const std::string& name) {
    const bool is_conversation = whole.Has(name + ".0.role");
    return name != "prompt_tokens" && holds_list(name) && !is_conversation;
  };
  const bool from_pandas = holds_list("data") && (whole.Has("columns") || whole.Has("schema"));
  if (from_pandas || std::ranges::any_of(options.expected_fields, is_column)) {
    Refuse("{}: this is a table and not a list of records; {}", whole.place, kSaveAsJsonLines);
  }
}

// Rows keep the file's order. Their labels, which are pandas' index, are their ids, unless the
// labels just count from 0 or a column gives ids.
void VisitColumns(const Json& table, const std::string& origin, const RecordOptions& options,
                  const RecordVisitor& visit) {
  using Cell = std::pair<const std::string*, const Json*>;  // The column's name, and the value.
  InsertionOrderedMap<std::string, std::vector<Cell>> rows;
  bool expected_column = false;
  for (const auto& [name, column] : table.get_ref<const Json::object_t&>()) {
    expected_column = expected_column || IsExpected(name, options);
    for (const auto& item : column.items()) rows[item.key()].emplace_back(&name, &item.value());
  }

  bool labels_count = true;
  size_t number = 0;
  for (const auto& [label, cells] : rows) {
    if (!expected_column && IsExpected(label, options)) {
      Refuse("{}: '{}' is inside each of its fields, as with orient=\"index\"; {}", origin, label,
             kSaveAsJsonLines);
    }
    labels_count = labels_count && label == std::to_string(number);
    ++number;
  }

  bool warned = false;
  for (auto& [label, cells] : rows) {
    Record record{Json::object(), fmt::format("{}, row {}", origin, label)};
    std::ranges::sort(cells, [](const Cell& a, const Cell& b) { return *a.first < *b.first; });
    for (const auto& [name, value] : cells) record.fields[*name] = *value;
    if (DumpJson(record.fields).size() > options.max_record_bytes) RefuseLargeRecord(record.place);
    if (!labels_count && !record.Has("id") && !record.Has("prompt_id")) {
      record.fields["id"] = label;
      if (!warned && ParseNumber(label)) {
        Warn(fmt::format("{}: the table's index gives the ids; reset_index(drop=True) avoids that",
                         origin));
        warned = true;
      }
    }
    if (!visit(record)) return;
  }
}

}  // namespace

Record ReadJsonLine(TextReader& text, size_t begin, size_t end, const std::string& origin,
                    size_t line) {
  JsonInput input(text, origin, begin, end, line);
  if (input.SkipSpace() == '[') {
    Refuse(
        "{}:{}: a line must hold one record, not a list; write a conversation as "
        R"({{"messages": [...]}}, or name a file that is one list .json)",
        origin, line);
  }
  RecordBuilder builder(input);
  builder.Parse(true);
  return builder.TakeRecord();
}

void ReadJsonFile(TextReader& text, const std::string& origin, const RecordOptions& options,
                  const RecordVisitor& visit) {
  JsonInput input(text, origin);
  if (input.SkipSpace() == '[') {
    RecordListBuilder(input, options.max_record_bytes, visit).Parse(true);
    return;
  }
  for (bool first = true; input.SkipSpace() != 0; first = false) {
    // The first value may turn out to be a whole table, which the limit for a record does not bind.
    input.StartRecord(first ? JsonInput::kNoLimit : options.max_record_bytes);
    RecordBuilder builder(input, first ? options.memory_bytes : JsonInput::kNoLimit);
    builder.Parse(false);
    const Record record = builder.TakeRecord();
    const size_t bytes = input.record_bytes();
    input.StartRecord(JsonInput::kNoLimit);
    if (first && input.SkipSpace() == 0 && HoldsColumns(record, options)) {
      VisitColumns(record.fields, origin, options, visit);
      return;
    }
    if (first && input.SkipSpace() == 0) RefuseIfTableOfLists(record, options);
    if (bytes > options.max_record_bytes) RefuseLargeRecord(record.place);
    if (!visit(record)) return;
  }
}

}  // namespace decodelab
