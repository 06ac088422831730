#include "decodelab/results/measure/table_writer.h"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>

#include "decodelab/base/errors.h"
#include "decodelab/base/strings.h"
#include "decodelab/base/values.h"

namespace decodelab {
namespace {

// A formula that already has apostrophes before it gets one more, so that a reader can always get
// the text back by removing one.
bool LooksLikeFormula(std::string_view text) {
  constexpr std::string_view kFormulaStarts = "=+-@\t\r";
  const size_t first = text.find_first_not_of('\'');
  if (first == std::string_view::npos) return false;
  return kFormulaStarts.find(text[first]) != std::string_view::npos &&
         !ParseNumber(text.substr(first));
}

}  // namespace

std::string CsvField(std::string_view text) {
  std::string field(text);
  if (LooksLikeFormula(text)) field.insert(0, "'");
  if (field.find_first_of(",;\t\"\r\n") == std::string::npos) return field;
  return '"' + ReplaceAll(field, "\"", "\"\"") + '"';
}

std::string CsvNumber(double number) {
  if (std::isnan(number)) return "";
  return fmt::format("{}", number + 0.0);  // Adding 0 turns -0 into 0.
}

TableWriter::TableWriter(const fs::path& path, const Design& design, const Strings& columns)
    : file_(path), design_(design) {
  std::string header = "cell";
  for (const std::string& name : design.columns) header += ',' + name;
  for (const std::string& name : columns) {
    const bool is_setting = std::ranges::count(design.columns, name) > 0;
    written_.push_back(!is_setting);
    if (!is_setting) header += ',' + name;
  }
  file_.Write(header + '\n');
}

std::string TableWriter::SettingsFields(const Cell& cell) const {
  std::string fields = CsvField(cell.label);
  for (const std::string& name : design_.columns) {
    fields += ',';
    if (const Value* value = cell.columns.Find(name)) fields += CsvField(ShowValue(*value));
  }
  return fields;
}

void TableWriter::WriteRow(size_t cell, std::span<const std::string_view> fields) {
  Assert(fields.size() == written_.size(), "a row has a field for each column");
  if (cell != last_cell_) {
    last_cell_ = cell;
    last_settings_ = SettingsFields(design_.cells[cell]);
  }
  file_.Write(last_settings_);
  size_t column = 0;
  for (const std::string_view field : fields) {
    if (written_[column]) {
      file_.Write(",");
      file_.Write(field);
    }
    ++column;
  }
  file_.Write("\n");
}

}  // namespace decodelab
