// Text files as people save them.
#pragma once

#include <string>

namespace decodelab {

// A text file as UTF-8 with "\n" line ends and no byte-order mark. It reads UTF-8, UTF-16 and,
// with a warning that names `origin`, Windows-1252.
std::string DecodeTextFile(std::string bytes, const std::string& origin,
                           bool keep_line_ends = false);

}  // namespace decodelab
