#include "decodelab/experiment/prompts/number_columns.h"

#include "decodelab/base/strings.h"
#include "decodelab/base/system/log.h"
#include "decodelab/base/values.h"

namespace decodelab {
namespace {

// A table holds only text. In JSON, a number in quotes is text.
std::optional<double> NumberIn(const Record& record, const std::string& key) {
  const auto value = record.fields.find(key);
  if (value == record.fields.end()) return std::nullopt;
  if (value->is_number()) return value->get<double>();
  if (record.syntax != Record::kTable || !value->is_string()) return std::nullopt;
  return ParseNumber(value->get_ref<const std::string&>());
}

}  // namespace

NumberColumns::NumberColumns(const Strings& candidates) {
  for (const std::string& key : candidates) columns_.push_back({key});
}

void NumberColumns::Add(const Record& record) {
  ++records_;
  for (Column& column : columns_) {
    const std::optional<double> number = NumberIn(record, column.key);
    if (number) ++column.numbers;
    if (!column.first_gap.empty()) continue;
    if (number) {
      column.values.push_back(*number);
    } else {
      column.first_gap = record.place;
      column.values = std::vector<double>();
    }
  }
}

std::map<std::string, std::vector<double>> NumberColumns::Finish() {
  std::map<std::string, std::vector<double>> whole;
  for (Column& column : columns_) {
    if (column.first_gap.empty()) {
      whole.emplace(Trim(column.key), std::move(column.values));
    } else if (2 * column.numbers >= records_) {
      Warn(fmt::format("{}: '{}' is not a number here, as it is in {} of {}, so it is no metric",
                       column.first_gap, column.key, column.numbers, Count(records_, "record")));
    }
  }
  return whole;
}

}  // namespace decodelab
