// A tidy CSV whose rows begin with a cell's settings.
#pragma once

#include <filesystem>
#include <initializer_list>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "decodelab/base/files.h"
#include "decodelab/experiment/cell.h"

namespace decodelab {

// Quotes `text` if need be, and puts an apostrophe before what a spreadsheet would run.
std::string CsvField(std::string_view text);

// The shortest text that reads back exactly; empty for what is undefined.
std::string CsvNumber(double number);

class TableWriter {
 public:
  // `columns` follow the settings. One that has the name of a user's setting is left out.
  TableWriter(const fs::path& path, const Design& design, const Strings& columns);

  // `fields` has an entry for each of `columns`, already escaped.
  void Row(size_t cell, std::initializer_list<std::string_view> fields) { WriteRow(cell, fields); }
  void Row(size_t cell, const Strings& fields) {
    WriteRow(cell, std::vector<std::string_view>(fields.begin(), fields.end()));
  }
  void Commit() { file_.Commit(); }

 private:
  void WriteRow(size_t cell, std::span<const std::string_view> fields);
  [[nodiscard]] std::string SettingsFields(const Cell& cell) const;

  AtomicFile file_;
  const Design& design_;
  std::vector<bool> written_;  // [column]
  size_t last_cell_ = SIZE_MAX;
  std::string last_settings_;  // The start of that cell's rows.
};

}  // namespace decodelab
