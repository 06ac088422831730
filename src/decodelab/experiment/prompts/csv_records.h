// Records in a .csv or .tsv file.
#pragma once

#include <string>

#include "decodelab/base/system/text_file.h"
#include "decodelab/experiment/prompts/records.h"

namespace decodelab {

// Finds the delimiter and the header, which is the first row that has an expected field if any has
// one, and visits each row below it that is not blank. Columns without a name are left out, and the
// fields that a short row lacks are null.
void ReadCsvFile(TextReader& text, const std::string& origin, const RecordOptions& options,
                 const RecordVisitor& visit);

}  // namespace decodelab
