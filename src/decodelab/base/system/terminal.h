// Text laid out for a terminal.
#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "decodelab/api/settings.h"

namespace decodelab {

// The columns of stdout, or SIZE_MAX if it is no terminal.
size_t TerminalWidth();

// Aligns the columns. The first `left` are set to the left, the others to the right.
std::string AlignedTable(const std::vector<Strings>& rows, size_t left);
// All are set to the left. A table that is wider than `width` comes in parts, each of which repeats
// the first `keys` columns.
std::string TableInParts(const std::vector<Strings>& rows, size_t keys, size_t width);
// Breaks each line at `width`, and indents what follows as far as the line was, plus `hang`.
std::string Wrap(std::string_view text, size_t width = 80, size_t hang = 2);

}  // namespace decodelab
