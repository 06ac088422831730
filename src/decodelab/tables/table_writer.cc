#include "decodelab/tables/table_writer.h"

#include <fmt/format.h>

#include <cmath>

#include "decodelab/base/values.h"
#include "decodelab/prompts/csv.h"

namespace decodelab {

std::string CsvNumber(double number) {
  return std::isnan(number) ? "" : fmt::format("{}", number + 0.0);
}

TableWriter::TableWriter(const fs::path& path, const Design& design, std::string_view other_columns)
    : file_(path), design_(design) {
  file_.Write("cell,");
  for (const std::string& name : design.columns) file_.Write(name + ',');
  file_.Write(fmt::format("{}\n", other_columns));
}

void TableWriter::Row(size_t cell, std::string_view rest) {
  if (cell != std::exchange(cell_, cell)) {
    settings_ = CsvField(design_.cells[cell].label) + ',';
    for (const std::string& name : design_.columns) {
      const Value* value = design_.cells[cell].columns.Find(name);
      settings_ += (value != nullptr ? CsvField(ShowValue(*value)) : "") + ',';
    }
  }
  file_.Write(settings_);
  file_.Write(rest);
  file_.Write("\n");
}

}  // namespace decodelab
