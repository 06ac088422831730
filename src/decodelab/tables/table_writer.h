// A tidy CSV whose rows begin with a cell's settings.
#pragma once

#include <filesystem>
#include <string>

#include "decodelab/base/files.h"
#include "decodelab/experiment/cell.h"

namespace decodelab {

// The shortest text that reads back exactly; empty for what is undefined.
std::string CsvNumber(double number);

class TableWriter {
 public:
  TableWriter(const fs::path& path, const Design& design, std::string_view other_columns);

  // `rest` is the fields after the settings, already escaped and joined.
  void Row(size_t cell, std::string_view rest);
  void Commit() { file_.Commit(); }

 private:
  AtomicFile file_;
  const Design& design_;
  size_t cell_ = SIZE_MAX;
  std::string settings_;
};

}  // namespace decodelab
