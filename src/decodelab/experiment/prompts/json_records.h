// Records in JSON. Python's NaN and Infinity are read as null.
#pragma once

#include <string>

#include "decodelab/base/system/text_file.h"
#include "decodelab/experiment/prompts/records.h"

namespace decodelab {

// The one record in [begin, end) of `text`, which is line number `line` of the file `origin`.
Record ReadJsonLine(TextReader& text, size_t begin, size_t end, const std::string& origin,
                    size_t line);

// Reads a list of records, records one after another, or the columns that pandas writes.
void ReadJsonFile(TextReader& text, const std::string& origin, const RecordOptions& options,
                  const RecordVisitor& visit);

}  // namespace decodelab
