// CSV as spreadsheets write it, and as they can safely open it.
#pragma once

#include <functional>
#include <string>
#include <string_view>

#include "decodelab/api/settings.h"

namespace decodelab {

// Quotes `text` if need be, and puts an apostrophe before what a spreadsheet would run.
std::string CsvField(std::string_view text);

// Finds the delimiter and the header, which is the first row with one of the lower-case `hints`
// if any has one. Calls visit(header, fields, line) for each row below that is not empty, until it
// returns false. Columns without a name are left out, and a row may end early.
void ReadCsv(std::string_view text, const std::string& origin, const Strings& hints,
             const std::function<bool(const Strings&, const Strings&, size_t)>& visit);

}  // namespace decodelab
