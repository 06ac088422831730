// Has Python draw the report, a figure or a table.
#pragma once

#include <filesystem>
#include <string>

#include "decodelab/api/settings.h"

namespace decodelab {

// Whether report.html was drawn. A failure is only a warning, since the tables are complete.
bool DrawReport(const std::filesystem::path& folder, int threads, bool all_figures);

// Runs a command of analysis/commands.py, and returns what it printed. A failure is an error.
std::string RunDrawingCommand(const Strings& arguments);

}  // namespace decodelab
