// Has Python draw the report.
#pragma once

#include <filesystem>

namespace decodelab {

// Whether report.html was drawn. A failure is only a warning, since the tables are complete.
bool DrawReport(const std::filesystem::path& folder, int threads);

}  // namespace decodelab
